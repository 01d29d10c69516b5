/* The trials that the model learns from: all of them at first, and a selection of bounded size later. */
#ifndef KW_TUNER_SEARCH_SAMPLES_H
#define KW_TUNER_SEARCH_SAMPLES_H

#include "tuner/search/model.h"

/* Starts as {0}. Sorted by time, so the failed trials come last. */
typedef struct kw_samples {
    kw_point points[KW_MODEL_MAX_SAMPLES];
    double times[KW_MODEL_MAX_SAMPLES];
    int64_t serials[KW_MODEL_MAX_SAMPLES];
    int count;
    int64_t added;
} kw_samples;

void kw_samples_add(kw_samples *samples, const kw_point *point, double time, uint64_t *random);
int kw_samples_count_timed(const kw_samples *samples);
/* One merit for each sample. */
void kw_samples_rate(const kw_samples *samples, double *merits);

#endif
