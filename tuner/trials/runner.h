/* One run of trials for one job. It compiles ahead, has the worker check and time, and commits each trial as it ends.
 */
#ifndef KW_TUNER_TRIALS_RUNNER_H
#define KW_TUNER_TRIALS_RUNNER_H

#include "cache/runs.h"
#include "tuner/trials/job.h"

typedef struct kw_queued kw_queued;

typedef struct kw_runner {
    kw_session *session;
    const kw_job *job;
    kw_run run;
    kw_text inputs;
    json_t *default_variant;
    kw_cubin support;
    json_t *valid;     /* of the job's own workload */
    kw_queued *queue;  /* submitted, oldest first */
    json_t *unchecked; /* the name of each test case that was too large to check */
    double deadline;   /* after it, the finals time only their fewest rounds */
    json_t *incumbent; /* borrowed: the stored winner that this run may replace; NULL once it has been removed */
} kw_runner;

/* Other inputs than the job's own, on which a variant must be right too. */
typedef struct kw_test_case {
    kw_shape shape;
    const char *generator;
    bool hostile;
    bool padded; /* every declared stride is larger than it needs to be */
} kw_test_case;

/* What one visit to the worker does. */
typedef struct kw_visit {
    bool check;
    int samples;
    double cutoff_ns;
} kw_visit;

/* Records a run, unless `purpose` is NULL. Takes over `settings`. Close `out` after a failure too. */
kw_status kw_runner_open(kw_session *session, const kw_job *job, const char *purpose, json_t *settings, kw_runner *out,
                         kw_error *err);
void kw_runner_close(kw_runner *runner);

/* Queues a variant and starts its compile. */
kw_status kw_runner_submit(kw_runner *runner, json_t *variant, kw_error *err);

/* Waits for the oldest queued variant's compile. Its outcome is ok, declined or compile_error, and nothing is recorded.
 */
void kw_runner_take(kw_runner *runner, kw_trial *out);

/* Drops whatever is still queued. */
void kw_runner_drain(kw_runner *runner);

/*
 * Has the worker load a test case, or for NULL the job's own workload unless it holds that already. *fits is false when
 * a test case is too large for the GPU or for the reference; with `fits` NULL, that is a failure.
 */
kw_status kw_runner_load(kw_runner *runner, const kw_test_case *test_case, bool *fits, kw_error *err);

/*
 * Runs a compiled trial on the loaded workload. A failure of the variant sets its outcome and message; *intact then
 * says whether the workload is still there. `reply` may be NULL; it gets the worker's {samples, blocks_per_sm}.
 */
void kw_runner_visit(kw_runner *runner, kw_trial *trial, kw_visit visit, json_t **reply, bool *intact);

/* Commits a trial. One in which the incumbent did harm removes that winner, so that it gets no second chance. */
kw_status kw_runner_record(kw_runner *runner, const char *stage, const kw_trial *trial, kw_error *err);

/* Times "empty", a launch that does nothing, or "probe": the script's, or else a plain read of the job's bytes. */
kw_status kw_runner_time_floor(kw_runner *runner, const char *which, int samples, json_t *out, kw_error *err);

/* The values of a steering input in the job's own workload. */
kw_status kw_runner_read_input(kw_runner *runner, const char *name, kw_array *out, kw_error *err);

/* The median of an array of samples, and the range of their middle half. */
void kw_samples_summarize(const json_t *samples, double *median, double *spread);

#endif
