/* Whether a search still gains enough to go on. It sees only the times, in the order that they came. */
#ifndef KW_TUNER_SEARCH_PROGRESS_H
#define KW_TUNER_SEARCH_PROGRESS_H

#include <stdbool.h>

enum {
    KW_PROGRESS_LEADERS = 6
};

/* Starts as {0}. */
typedef struct kw_progress {
    double fastest[KW_PROGRESS_LEADERS]; /* in order */
    int count;                           /* of those */
    double mark;                         /* the best time at the last gain beyond noise */
    double trials, since_gain;           /* a familiar trial counts as a part of one */
} kw_progress;

/*
 * `time` is INFINITY for a failed trial. A trial that is not new repeats code which this search or a like one has
 * tried, so its failure to gain says less.
 */
void kw_progress_add(kw_progress *progress, double time, bool is_new);

bool kw_progress_has_stopped(const kw_progress *progress);

#endif
