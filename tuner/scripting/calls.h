/* What a sweep script can ask of the tuner. Requests and answers are plain data, so no Lua error unwinds through here.
 */
#ifndef KW_TUNER_SCRIPTING_CALLS_H
#define KW_TUNER_SCRIPTING_CALLS_H

#include "tuner/scripting/host.h"

/* `request` is as tuner/scripting/api.lua writes it. */
kw_status kw_sweep_script_call(kw_session *session, const kw_sweep_script *script, const char *name,
                               const json_t *request, json_t **answer, kw_error *err);

#endif
