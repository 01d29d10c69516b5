/* Runs, their trials, and the winners that they end in. Every write here is committed before it returns. */
#ifndef KW_CACHE_RUNS_H
#define KW_CACHE_RUNS_H

#include "cache/entries.h"

typedef enum kw_outcome {
    KW_OUTCOME_OK,
    KW_OUTCOME_DECLINED,
    KW_OUTCOME_COMPILE_ERROR,
    KW_OUTCOME_WRONG, /* from here on, it ran and did harm */
    KW_OUTCOME_CRASHED,
    KW_OUTCOME_TIMEOUT,
    KW_OUTCOME_COUNT
} kw_outcome;

extern const char *const kw_outcome_names[KW_OUTCOME_COUNT];

/* An unknown name reads as crashed. */
kw_outcome kw_outcome_parse(const char *name);

typedef struct kw_trial {
    json_t *variant;
    kw_cubin cubin; /* empty when the variant was not compiled */
    kw_outcome outcome;
    double median_ns, spread_ns; /* the spread is the range of the middle half of the samples */
    kw_text message;             /* why it failed */
    bool was_known_to_fail;      /* so it did not run again */
} kw_trial;

void kw_trial_free(kw_trial *trial);

/* The conditions under which timings can be compared. */
typedef struct kw_run {
    kw_key key;
    const kw_device *device;
    const char *profile;
    const char *timing;  /* "cold" or "warm" */
    const char *inputs;  /* the generator's name, and a hash of any given arrays */
    const char *purpose; /* "tune", "check", "sweep" or "explain" */
    double bytes, flops;
    const char *checks; /* identifies the reference, the input generators and the tolerances */
    int64_t id;         /* set by kw_run_start */
    int trial_count;
    int dropped_winners; /* because the last trial, or the end, refuted their code */
} kw_run;

/* `settings` is an object that says how the run was asked for. */
kw_status kw_run_start(kw_store *store, kw_run *run, const json_t *settings, kw_error *err);

/*
 * `stage` is "search" for a first, brief timing, and "final" for one in turn with others. Stores the cubin too, and
 * what cache/refutations.h learns from it.
 */
kw_status kw_run_add_trial(kw_store *store, kw_run *run, const char *stage, const kw_trial *trial, kw_error *err);

kw_status kw_run_set_floors(kw_store *store, const kw_run *run, double launch_ns, double floor_ns, kw_error *err);

/* Ends the run, with the earlier ones that it resumed. A `winner` replaces the key's for this device and profile. */
kw_status kw_run_finish(kw_store *store, kw_run *run, const kw_trial *winner, kw_error *err);

/* The trials of earlier, unfinished runs under the same conditions, oldest first. */
kw_status kw_run_read_unfinished(kw_store *store, const kw_run *run, json_t **trials, kw_error *err);

/*
 * {id, shape} of the last search that timed anything, for each other key of the run's series, on the same model of GPU
 * with the same profile and timing mode. The run need not have started.
 */
kw_status kw_run_list_neighbours(kw_store *store, const kw_run *run, json_t **runs, kw_error *err);

/* {variant, median_ns} of the `most` fastest trials of a search's first round that no later check failed. */
kw_status kw_run_read_fastest(kw_store *store, int64_t run_id, int most, json_t **trials, kw_error *err);

/* A run's timed finalists, fastest first. */
kw_status kw_run_read_finalists(kw_store *store, int64_t run_id, json_t **trials, kw_error *err);

#endif
