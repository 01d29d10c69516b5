/* From samples of a time to its median and spread, and whether two times differ. */
#ifndef KW_TUNER_TRIALS_STATISTICS_H
#define KW_TUNER_TRIALS_STATISTICS_H

#include "cache/runs.h"

enum {
    KW_MAX_SAMPLES = 32
};

/* Nanoseconds for each call. Starts as {0}. */
typedef struct kw_samples {
    int count;
    double ns[KW_MAX_SAMPLES];
} kw_samples;

/* Samples beyond KW_MAX_SAMPLES are dropped. */
void kw_samples_add(kw_samples *samples, double ns);
void kw_samples_add_all(kw_samples *samples, const kw_samples *more);

/* The spread is the range of the middle half. Both are 0 with no samples. */
double kw_samples_median(const kw_samples *samples);
double kw_samples_spread(const kw_samples *samples);
void kw_trial_set_time(kw_trial *trial, const kw_samples *samples);

/* The least difference between two timed trials that is not noise. */
double kw_trial_margin_ns(const kw_trial *a, const kw_trial *b);

double kw_gb_per_s(double bytes, double ns);

/* Adds median_us, spread_us and gb_per_s to an object. */
void kw_timing_describe(json_t *object, double median_ns, double spread_ns, double bytes);

#endif
