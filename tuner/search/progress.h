/* Whether a search still gains enough to go on. It sees only the times, in the order that they came. */
#ifndef KW_TUNER_SEARCH_PROGRESS_H
#define KW_TUNER_SEARCH_PROGRESS_H

#include <stdbool.h>

enum {
    KW_PROGRESS_LEADERS = 6
};

/* Starts as {0}, apart from `has_loan`. */
typedef struct kw_progress {
    bool has_loan;                       /* the search started from the trials of like problems */
    double fastest[KW_PROGRESS_LEADERS]; /* in order */
    int count;                           /* of those */
    double since_gain;                   /* the weight of the run of trials that have gained nothing */
} kw_progress;

/* `time` is INFINITY for a failed trial. `weight` is what the trial cost, if a usual one with its compile costs 1. */
void kw_progress_add(kw_progress *progress, double time, double weight);

/* The weight of the further trials without a gain that would end the search. At 0 or less, the gains have stopped. */
double kw_progress_patience_left(const kw_progress *progress);

#endif
