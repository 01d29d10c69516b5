/* What every job of one tuner process shares: the database, the GPU, the compile threads and the worker. */
#ifndef KW_TUNER_LAB_H
#define KW_TUNER_LAB_H

#include "cache/store.h"
#include "generator/pool.h"
#include "generator/script.h"
#include "tuner/worker/process.h"

typedef enum kw_news {
    KW_NEWS_PROGRESS, /* replaces the last line of progress; an empty one only takes that away */
    KW_NEWS_NOTE,
    KW_NEWS_WARNING
} kw_news;

typedef struct kw_lab_options {
    const char *database;
    kw_access access;
    const kw_target *target; /* work for this architecture, and leave the GPU alone; may be NULL */
    int ordinal;
    int threads;
    double trial_seconds; /* before a trial counts as a timeout */
    void (*tell)(kw_news kind, const char *line);
} kw_lab_options;

typedef struct kw_lab {
    kw_lab_options options;
    kw_store *store;
    bool has_gpu;
    kw_error no_gpu;  /* why not */
    kw_device device; /* with no GPU, one that is not named, of the default architecture */
    kw_pool *pool;
    kw_worker worker;
    kw_cubin helpers;
    const void *loaded; /* whose own workload the worker holds, or NULL */
} kw_lab;

/* Having no GPU is not a failure. Close `out` after a failure too. */
kw_status kw_lab_open(const kw_lab_options *options, kw_lab *out, kw_error *err);
void kw_lab_close(kw_lab *lab);

void kw_lab_tell(const kw_lab *lab, kw_news kind, const char *format, ...) KW_PRINTF(3, 4);

/* Fails unless the database can take results. */
kw_status kw_lab_need_writable(const kw_lab *lab, kw_error *err);

/* Starts the worker unless it runs. Fails when there is no GPU. */
kw_status kw_lab_need_worker(kw_lab *lab, kw_error *err);

/* Begins to compile a job's unit, unless the database has its cubin. Wait for it with kw_pool_wait. */
kw_status kw_lab_compile(kw_lab *lab, kw_compile_job *job, kw_error *err);

#endif
