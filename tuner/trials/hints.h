/* Variants that the search should try before its own choices, from what is stored and shipped. */
#ifndef KW_TUNER_TRIALS_HINTS_H
#define KW_TUNER_TRIALS_HINTS_H

#include "tuner/trials/job.h"

/* The variant that an untuned call would compile. */
kw_status kw_hints_fallback(const kw_session *session, const kw_job *job, json_t **variant, kw_error *err);

/* Appends stored and then shipped winners to the array, the nearest first. They may not apply to the job as they are.
 */
kw_status kw_hints_nearest_winners(const kw_session *session, const kw_job *job, json_t *variants, kw_error *err);

#endif
