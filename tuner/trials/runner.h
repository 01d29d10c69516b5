/* Runs one job's trials. It compiles ahead, has the worker check and time, and commits each trial as it ends. */
#ifndef KW_TUNER_TRIALS_RUNNER_H
#define KW_TUNER_TRIALS_RUNNER_H

#include "cache/runs.h"
#include "tuner/trials/job.h"

typedef struct kw_queued kw_queued;

/* Other inputs than the job's own, on which a variant must be right too. */
typedef struct kw_test_case {
    kw_shape shape;
    const char *generator;
    bool hostile;
    bool padded; /* every declared stride is larger than it needs to be */
    int batch;   /* a further one of the job's batches, from 1; 0 for none */
} kw_test_case;

typedef struct kw_runner {
    kw_session *session;
    const kw_job *job; /* `fitted`, so a runner must stay where it was opened */
    kw_job fitted;     /* borrows from the caller's job, and may have smaller free dimensions */
    kw_run run;
    kw_text inputs;
    json_t *default_variant;
    kw_cubin support;
    kw_hash checks;             /* identifies them */
    int64_t valid[KW_MAX_ARGS]; /* entries of each steering input, in the job's own workload */
    kw_queued *queue;           /* submitted, oldest first */
    json_t *unchecked;          /* the name of each test case that was too large to check */
    kw_test_case loaded;        /* what the worker holds, if the session says that it is this runner's */
    bool loaded_own;            /* it is the job's own workload, with any given values */
    double deadline;            /* after it, the finals time only their fewest rounds */
    json_t *incumbent; /* borrowed: the stored winner that this run may replace; NULL once it has been removed */
} kw_runner;

typedef struct kw_trials {
    size_t count;
    kw_trial *items;
} kw_trials;

typedef enum kw_floor {
    KW_FLOOR_EMPTY, /* a launch that does nothing */
    KW_FLOOR_PROBE  /* the script's probe, or else a plain read of the job's bytes */
} kw_floor;

/* What one visit to the worker does. */
typedef struct kw_visit {
    const kw_test_case *test_case; /* NULL for the job's own workload */
    bool check;
    int samples;
    double cutoff_ns;
    kw_chore meanwhile;
} kw_visit;

/* Records a run, unless `purpose` is NULL. Takes over `settings`. Close `out` after a failure too. */
kw_status kw_runner_open(kw_session *session, const kw_job *job, const char *purpose, json_t *settings, kw_runner *out,
                         kw_error *err);
void kw_runner_close(kw_runner *runner);

/* Begins a compile that the job's runner will ask for: of a variant, or for NULL of the reference and its like. */
kw_status kw_runner_compile_ahead(kw_session *session, const kw_job *job, const json_t *variant, kw_error *err);

/* Queues a variant and starts its compile. */
kw_status kw_runner_submit(kw_runner *runner, json_t *variant, kw_error *err);

/* Waits for the oldest queued compile. The outcome is ok, declined or compile_error, and nothing is recorded. */
void kw_runner_take(kw_runner *runner, kw_trial *out);

/* The same for the oldest whose compile is over, or else for the first to end. */
void kw_runner_take_any(kw_runner *runner, kw_trial *out);

/* Of the queued variants, those that can be taken without waiting. */
bool kw_runner_is_oldest_ready(const kw_runner *runner);
int kw_runner_count_ready(const kw_runner *runner);

/* Drops whatever is still queued. */
void kw_runner_drain(kw_runner *runner);

/*
 * Has the worker load a test case, or for NULL the job's own workload, unless it holds that already. *fits is false
 * when a test case is too large for the GPU or for the reference; with `fits` NULL, that is a failure.
 */
kw_status kw_runner_load(kw_runner *runner, const kw_test_case *test_case, bool *fits, kw_error *err);

/*
 * Loads the visit's workload, and runs a compiled trial on it. A failure of the variant sets the trial's outcome and
 * message, and is no failure of this call. A signal from outside is never taken for one.
 */
kw_status kw_runner_visit(kw_runner *runner, kw_trial *trial, kw_visit visit, kw_reply *reply, kw_error *err);

/* Commits a trial. One that did harm removes every winner with its code, so that it gets no second chance. */
kw_status kw_runner_record(kw_runner *runner, const char *stage, const kw_trial *trial, kw_error *err);

/* Records a finalist if it has failed: at once, so that a run which resumes gives it no second chance. */
kw_status kw_runner_record_if_failed(kw_runner *runner, const kw_trial *trial, kw_error *err);

/* Adds `count` samples. */
kw_status kw_runner_time_floor(kw_runner *runner, kw_floor which, int count, kw_samples *samples, kw_error *err);

/* The values of a steering input in the job's own workload. */
kw_status kw_runner_read_input(kw_runner *runner, const char *name, kw_array *out, kw_error *err);

#endif
