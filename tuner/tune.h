/* From a job to its winner. */
#ifndef KW_TUNER_TUNE_H
#define KW_TUNER_TUNE_H

#include "tuner/stored_winner.h"
#include "tuner/trials/first_round.h"

/*
 * Answers from the database when it can, and otherwise searches, holds the finals and records the winner. Free `out`
 * after a failure too.
 */
kw_status kw_tune(kw_session *session, const kw_job *job, const kw_effort *effort, kw_tuning *out, kw_error *err);

/* The variant that sweeps start from: the profile's winner, else the default profile's, else one tuned now. */
kw_status kw_tune_need_winner(kw_session *session, const kw_job *job, const kw_effort *effort, json_t **variant,
                              kw_error *err);

/* "30s", "1.5m", "2h", "500ms", or a plain number of seconds. `what` names the option in messages. */
kw_status kw_duration_parse(const char *text, const char *what, double *seconds, kw_error *err);

#endif
