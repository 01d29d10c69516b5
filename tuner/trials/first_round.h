/* The first round of tuning: a search that checks and briefly times many variants. */
#ifndef KW_TUNER_TRIALS_FIRST_ROUND_H
#define KW_TUNER_TRIALS_FIRST_ROUND_H

#include "tuner/search/search.h"
#include "tuner/trials/findings.h"
#include "tuner/trials/runner.h"

enum {
    KW_MAX_TRIALS = 100000
};

typedef struct kw_effort {
    kw_strategy strategy;
    uint64_t seed;
    int max_trials;        /* 0: as many as suit the budget */
    double budget_seconds; /* 0: a default, unless max_trials is given */
    bool force;            /* tune even when there is a winner */
} kw_effort;

/* Carries on from any run that was cut short, and starts no trial after `deadline`. Free `out` after a failure too. */
kw_status kw_first_round_run(kw_runner *runner, const kw_effort *effort, double deadline, kw_findings *out,
                             kw_error *err);

#endif
