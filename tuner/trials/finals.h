/* Comparing a few variants with care. */
#ifndef KW_TUNER_TRIALS_FINALS_H
#define KW_TUNER_TRIALS_FINALS_H

#include "tuner/trials/runner.h"

enum {
    KW_MAX_FINALISTS = 1024
};

/*
 * Compiles and checks each variant, as kw_checks_run does. Then times those that passed in turn, so that drift in the
 * GPU touches all alike, and records every trial. `out` is in the order of the variants; free it after a failure too.
 */
kw_status kw_finals_run(kw_runner *runner, const json_t *variants, bool thorough, kw_trials *out, kw_error *err);
void kw_finals_free(kw_trials *finals);

#endif
