/* What every job of one tuner process shares: the database, the GPU, the compile threads and the worker. */
#ifndef KW_TUNER_TRIALS_SESSION_H
#define KW_TUNER_TRIALS_SESSION_H

#include "cache/store.h"
#include "generator/script.h"
#include "tuner/trials/compiler.h"
#include "tuner/worker/client.h"

typedef enum kw_news {
    KW_NEWS_PROGRESS, /* replaces the last line of progress; an empty one only takes that away */
    KW_NEWS_NOTE,
    KW_NEWS_WARNING
} kw_news;

typedef struct kw_session_options {
    const char *database;
    kw_access access;
    const kw_target *target; /* work for this architecture, and leave the GPU alone; may be NULL */
    int ordinal;
    int threads;
    double trial_seconds; /* before a trial counts as a timeout */
    bool is_guest;        /* of a program that is running on the GPU */
    const char *caller;   /* the socket, new for each run, of a program that has example inputs; or NULL */
    void (*tell)(kw_news kind, const char *line);
} kw_session_options;

typedef struct kw_session {
    kw_session_options options;
    kw_store *store;
    bool has_gpu;
    kw_error no_gpu;  /* why not */
    kw_device device; /* with no GPU, one that is not named, of the default architecture */
    kw_compiler compiler;
    kw_worker worker;
    size_t free_bytes; /* of the GPU's memory, when the worker last started */
    kw_cubin helpers;
    json_t *warnings;                        /* of the compiler, that have been told */
    kw_hash heir;                            /* the revision that winners were last carried over to */
    const void *loaded;                      /* the runner whose workload the worker holds, or NULL */
    double checking_seconds, timing_seconds; /* that the worker has spent */

    const struct kw_job *upcoming; /* the job that is likely to be tuned after this one, or NULL */
    json_t *prepared;              /* the variants that were compiled ahead of a search, or NULL */
    kw_hash prepared_for;          /* identifies that search */
} kw_session;

/* Where time went. The three kinds of seconds do not overlap. */
typedef struct kw_spending {
    double compiling_seconds; /* waiting for a compile, with nothing for the GPU to do */
    double checking_seconds;  /* making inputs, running the reference, and loading and checking variants */
    double timing_seconds;
    int64_t compiles;
    double compile_core_seconds; /* of all threads, most of it beside the rest */
} kw_spending;

/* Having no GPU is not a failure. Close `out` after a failure too. */
kw_status kw_session_open(const kw_session_options *options, kw_session *out, kw_error *err);
void kw_session_close(kw_session *session);

void kw_session_tell(const kw_session *session, kw_news kind, const char *format, ...) KW_PRINTF(3, 4);

/* Starts the worker unless it runs. Fails when there is no GPU. */
kw_status kw_session_need_worker(kw_session *session, kw_error *err);

/*
 * For an order whose `attempt`th try, from 1, was KW_ANSWER_DISTURBED. Warns that it will be tried again; or after a
 * few tries fails, so that nothing is recorded.
 */
kw_status kw_session_allow_retry(const kw_session *session, int attempt, const kw_error *why, kw_error *err);

/* As kw_worker_ask, of a worker that runs. It also counts the worker's time. */
kw_answer kw_session_ask(kw_session *session, const kw_order *order, double seconds, const kw_chore *meanwhile,
                         kw_reply *reply);

/* What the session has spent since it had spent `before`; or in all, for NULL. */
kw_spending kw_session_spending(const kw_session *session, const kw_spending *before);

#endif
