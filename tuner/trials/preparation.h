/* Compiling what a search will start with, so that the cores work while the GPU starts, or ends another key. */
#ifndef KW_TUNER_TRIALS_PREPARATION_H
#define KW_TUNER_TRIALS_PREPARATION_H

#include "tuner/trials/proposals.h"

/* A session has one at a time. It says nothing of a failure, which the search itself will meet. */
void kw_preparation_begin(kw_session *session, const kw_job *job, const kw_effort *effort);

/* Queues the variants that were prepared, if that was for this search. */
void kw_preparation_hand_over(kw_session *session, kw_proposals *proposals);

#endif
