/* Checking compiled variants against the reference. A trial that fails is recorded at once, and checked no further. */
#ifndef KW_TUNER_TRIALS_CHECKS_H
#define KW_TUNER_TRIALS_CHECKS_H

#include "tuner/trials/runner.h"

/*
 * Checks each trial that is still ok on the job's own workload; with `thorough`, also at the bucket's edges, outside
 * it, on strided tensors and on the script's hostile inputs.
 */
kw_status kw_checks_run(kw_runner *runner, kw_trials *trials, bool thorough, kw_error *err);

/* `test_case` is NULL for the job's own workload, which comes first. */
typedef kw_status kw_case_visitor(kw_runner *runner, const kw_test_case *test_case, const char *name, void *user,
                                  kw_error *err);
kw_status kw_checks_each_case(kw_runner *runner, bool thorough, kw_case_visitor *visit, void *user, kw_error *err);

typedef enum kw_attempt {
    KW_ATTEMPT_MADE,
    KW_ATTEMPT_NEEDLESS, /* the variant would never be run at that shape */
    KW_ATTEMPT_TOO_LARGE /* for the GPU or the reference, whatever the variant */
} kw_attempt;

/* Checks one trial on one test case, as kw_runner_visit does, and records nothing. */
kw_status kw_checks_try(kw_runner *runner, const kw_test_case *test_case, const char *name, kw_trial *trial,
                        kw_reply *reply, kw_attempt *attempt, kw_error *err);

#endif
