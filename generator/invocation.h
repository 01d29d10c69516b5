/* How NVRTC is called for a unit: the program's name, the options, and the headers that it is handed. */
#ifndef KW_GENERATOR_INVOCATION_H
#define KW_GENERATOR_INVOCATION_H

#include "generator/libnvrtc.h"
#include "generator/unit.h"

/* Appends each option that counts in the unit's identity, with a space after it. */
void kw_invocation_append_identity(kw_text *text, const kw_unit *unit);

nvrtcResult kw_invocation_create(const kw_nvrtc *nvrtc, const kw_unit *unit, nvrtcProgram *out);
nvrtcResult kw_invocation_compile(const kw_nvrtc *nvrtc, const kw_unit *unit, nvrtcProgram program);

#endif
