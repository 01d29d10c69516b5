/* Checking compiled variants against the reference. A trial that fails is recorded at once, and checked no further. */
#ifndef KW_TUNER_TRIALS_CHECKS_H
#define KW_TUNER_TRIALS_CHECKS_H

#include "tuner/trials/runner.h"

/*
 * Checks each trial that is still ok on the job's own workload; with `thorough`, also at the bucket's edges, outside
 * it, on strided tensors and on the script's hostile inputs.
 */
kw_status kw_checks_run(kw_runner *runner, kw_trials *trials, bool thorough, kw_error *err);

#endif
