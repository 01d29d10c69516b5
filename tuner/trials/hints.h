/* What the tuner asks of the chooser: the variants to start from, where a key has no winner yet. */
#ifndef KW_TUNER_TRIALS_HINTS_H
#define KW_TUNER_TRIALS_HINTS_H

#include "runtime/choose.h"
#include "tuner/trials/job.h"

/* What a call would compile if nothing were tuned. It may have no cubin. Free `out` whatever the result. */
kw_status kw_hints_untuned(const kw_session *session, const kw_problem *problem, const char *profile, kw_choice *out,
                           kw_error *err);

/* That variant; or the script's default, if all that a call would try are refuted. */
kw_status kw_hints_fallback(const kw_session *session, const kw_job *job, json_t **variant, kw_error *err);

/* What a call would run now, tuned or not; NULL where it would fail. */
kw_status kw_hints_called(const kw_session *session, const kw_job *job, json_t **variant, kw_error *err);

/* Appends stored and then shipped winners to the array, the nearest first. They may not apply to the job as they are.
 */
kw_status kw_hints_nearest_winners(const kw_session *session, const kw_job *job, json_t *variants, kw_error *err);

#endif
