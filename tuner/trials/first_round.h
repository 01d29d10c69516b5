/* The first round of tuning: a search that checks and briefly times many variants. */
#ifndef KW_TUNER_TRIALS_FIRST_ROUND_H
#define KW_TUNER_TRIALS_FIRST_ROUND_H

#include "tuner/trials/effort.h"
#include "tuner/trials/findings.h"
#include "tuner/trials/runner.h"

/* Carries on from any run that was cut short, and starts no trial after `deadline`. Free `out` after a failure too. */
kw_status kw_first_round_run(kw_runner *runner, const kw_effort *effort, double deadline, kw_findings *out,
                             kw_error *err);

#endif
