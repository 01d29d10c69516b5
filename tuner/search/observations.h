/* The trials that the model learns from: all of them at first, and a selection of bounded size later. */
#ifndef KW_TUNER_SEARCH_OBSERVATIONS_H
#define KW_TUNER_SEARCH_OBSERVATIONS_H

#include "tuner/search/model.h"

enum {
    KW_MAX_BORROWED = 96
};

/* Starts as {0}. Sorted by time, so the failed trials come last. */
typedef struct kw_observations {
    kw_point points[KW_MODEL_MAX_SAMPLES];
    double times[KW_MODEL_MAX_SAMPLES];
    int64_t serials[KW_MODEL_MAX_SAMPLES];
    int count;
    int64_t added;

    kw_sample borrowed[KW_MAX_BORROWED]; /* the last give way as the trials grow */
    int borrowed_count, lenders;
} kw_observations;

void kw_observations_add(kw_observations *observations, const kw_point *point, double time, uint64_t *random);
int kw_observations_count_timed(const kw_observations *observations);

/* Keeps a selection of a like problem's trials, which may be in any order. If memory runs out, it keeps none. */
void kw_observations_borrow(kw_observations *observations, const kw_point *points, const double *times, int count);

/* The trials in their order, and then the borrowed ones that fit. A problem's best merit is 1. Returns how many. */
int kw_observations_rate(const kw_observations *observations, kw_sample *samples);

#endif
