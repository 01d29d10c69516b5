/* What a search knows before its first trial: the variants to start with, and its neighbours' trials. */
#ifndef KW_TUNER_TRIALS_GUESSES_H
#define KW_TUNER_TRIALS_GUESSES_H

#include "tuner/trials/proposals.h"

/* For proposals that have their search and their default variant. It sets their fallback. */
kw_status kw_guesses_give(kw_proposals *p, const kw_effort *effort, kw_error *err);

#endif
