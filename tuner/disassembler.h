/* SASS, by NVIDIA's nvdisasm. */
#ifndef KW_TUNER_DISASSEMBLER_H
#define KW_TUNER_DISASSEMBLER_H

#include "core/cubin.h"

/* Appends the cubin's instructions, with the source's lines if it has them. */
kw_status kw_disassemble(const kw_cubin *cubin, kw_text *out, kw_error *err);

#endif
