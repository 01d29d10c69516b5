/* How hard to search. */
#ifndef KW_TUNER_TRIALS_EFFORT_H
#define KW_TUNER_TRIALS_EFFORT_H

#include "tuner/search/search.h"

enum {
    KW_MAX_TRIALS = 100000
};

typedef struct kw_effort {
    kw_strategy strategy;
    uint64_t seed;
    int max_trials;        /* 0: as many as suit the budget */
    double budget_seconds; /* 0: a default, unless max_trials is given */
    bool force;            /* tune even when there is a winner */

    /* kw_tune sets these two. */
    bool saves_time; /* time is scarce and trials are not, so prices count, and so does the order of compiles' ends */
    bool may_settle; /* the search ends when the gains stop */
} kw_effort;

#endif
