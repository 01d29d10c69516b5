/* Comparing a few variants with care. */
#ifndef KW_TUNER_TRIALS_FINALS_H
#define KW_TUNER_TRIALS_FINALS_H

#include "tuner/trials/runner.h"

enum {
    KW_MAX_FINALISTS = 1024
};

typedef struct kw_finals {
    size_t count;
    kw_trial *trials; /* in the order of the variants */
} kw_finals;

/*
 * Compiles and checks each variant; with `thorough`, also at the bucket's edges, outside it, on strided tensors and on
 * the script's hostile inputs. Then times those that passed in turn, so that drift in the GPU touches all alike, and
 * records every trial. Free `out` after a failure too.
 */
kw_status kw_finals_run(kw_runner *runner, const json_t *variants, bool thorough, kw_finals *out, kw_error *err);
void kw_finals_free(kw_finals *finals);

/* The least difference between two timed trials that is not noise. */
double kw_trial_margin_ns(const kw_trial *a, const kw_trial *b);

/* {variant, outcome}, then {median_us, spread_us, gb_per_s, resources} or {message}. */
json_t *kw_trial_to_json(const kw_trial *trial, double bytes);

/* Adds median_us, spread_us and gb_per_s to an object. */
void kw_timing_describe(json_t *object, double median_ns, double spread_ns, double bytes);

#endif
