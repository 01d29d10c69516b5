/* Runs the search over a recorded space, which measures it without a GPU. recording.h describes the file. */
#ifndef KW_TUNER_SEARCH_REPLAY_H
#define KW_TUNER_SEARCH_REPLAY_H

#include "tuner/search/search.h"

#include <jansson.h>

typedef struct kw_replay_result {
    int trials; /* the failed ones included */
    int failed_trials;
    int row_count;
    double best_us;       /* INFINITY if every trial failed */
    double space_best_us; /* INFINITY if no row is ok */
    json_t *best_variant; /* parameter name -> number or string; NULL if every trial failed */
} kw_replay_result;

/* A malformed file is KW_ERROR_INPUT, and a missing one KW_ERROR_NOT_FOUND. On failure *out is zeroed. */
kw_status kw_replay_run(const char *csv_path, kw_strategy strategy, uint64_t seed, int max_trials,
                        kw_replay_result *out, kw_error *err);
void kw_replay_result_free(kw_replay_result *result);

#endif
