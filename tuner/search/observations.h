/* The trials that the model learns from: all of them at first, and a selection of bounded size later. */
#ifndef KW_TUNER_SEARCH_OBSERVATIONS_H
#define KW_TUNER_SEARCH_OBSERVATIONS_H

#include "tuner/search/model.h"

/* Starts as {0}. Sorted by time, so the failed trials come last. */
typedef struct kw_observations {
    kw_point points[KW_MODEL_MAX_SAMPLES];
    double times[KW_MODEL_MAX_SAMPLES];
    int64_t serials[KW_MODEL_MAX_SAMPLES];
    int count;
    int64_t added;
} kw_observations;

void kw_observations_add(kw_observations *observations, const kw_point *point, double time, uint64_t *random);
int kw_observations_count_timed(const kw_observations *observations);
/* One merit for each sample. */
void kw_observations_rate(const kw_observations *observations, double *merits);

#endif
