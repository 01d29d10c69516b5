/* Sweep scripts: the user's own Lua programs, with all of Lua and a global `tuner`. docs/sweeps.md describes it. */
#ifndef KW_TUNER_SCRIPTING_HOST_H
#define KW_TUNER_SCRIPTING_HOST_H

#include "tuner/tune.h"

typedef struct kw_sweep_script {
    const char *name; /* a path, or a built-in sweep */
    const char *const *args;
    int arg_count;
    const char *default_kernel;
    kw_effort effort; /* for tuning that the script does not bound itself */
} kw_sweep_script;

/* Unless `result` is NULL, it gets what the script returns, which must then be plain data. */
kw_status kw_sweep_script_run(kw_session *session, const kw_sweep_script *script, json_t **result, kw_error *err);

#endif
