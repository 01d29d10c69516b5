/* The first round of tuning: a search that checks and briefly times many variants. */
#ifndef KW_TUNER_TRIALS_FIRST_ROUND_H
#define KW_TUNER_TRIALS_FIRST_ROUND_H

#include "tuner/trials/effort.h"
#include "tuner/trials/findings.h"
#include "tuner/trials/runner.h"

/*
 * Begins to compile what the job's search will start with, so that the cores work while the GPU starts, or ends another
 * key. It says nothing of a failure, which the search itself will meet.
 */
void kw_first_round_prepare(kw_session *session, const kw_job *job, const kw_effort *effort);

/* Carries on from any run that was cut short, and starts no trial after `deadline`. Free `out` after a failure too. */
kw_status kw_first_round_run(kw_runner *runner, const kw_effort *effort, double deadline, kw_findings *out,
                             kw_error *err);

#endif
