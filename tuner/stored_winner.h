/* The winner that the database already has for a job, on the session's model of GPU. */
#ifndef KW_TUNER_STORED_WINNER_H
#define KW_TUNER_STORED_WINNER_H

#include "tuner/tuning.h"

/* Whatever its timing mode and inputs. With none, out->winner.variant is NULL. Free `out` after a failure too. */
kw_status kw_stored_winner_read(kw_session *session, const kw_job *job, kw_tuning *out, kw_error *err);

/* Its variant alone, for any profile; NULL with none. */
kw_status kw_stored_winner_variant(kw_session *session, const kw_job *job, const char *profile, json_t **variant,
                                   kw_error *err);

/*
 * Whether there is one that answers the job as it was asked, so that no search is needed. Mends a damaged cubin, and
 * checks a winner again that was carried to a revision with other checks.
 */
kw_status kw_stored_winner_answers(kw_session *session, const kw_job *job, bool *answers, kw_error *err);

#endif
