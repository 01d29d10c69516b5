/* Compiles on threads, in the order submitted. */
#ifndef KW_GENERATOR_POOL_H
#define KW_GENERATOR_POOL_H

#include "generator/compile.h"

#include <stdint.h>

/* The caller owns it, and leaves it alone between submitting and waiting or cancelling. */
typedef struct kw_compile_job {
    kw_unit unit;
    kw_cubin cubin;
    kw_status status;
    kw_error error;
    bool pending;
    struct kw_compile_job *next;
} kw_compile_job;

typedef struct kw_pool kw_pool;

typedef struct kw_pool_state {
    int threads;
    int unfinished;   /* running, or waiting for a thread */
    int64_t finished; /* since the pool was made */
    double seconds;   /* of a core, that those took */
} kw_pool_state;

/* How many threads a pool has at most. Asking for 0 means one for each core that this process may use. */
int kw_pool_count_threads(int asked);

kw_status kw_pool_create(int threads, kw_pool **out, kw_error *err);
/* Every job must have been waited for or cancelled. */
void kw_pool_free(kw_pool *pool);

void kw_pool_submit(kw_pool *pool, kw_compile_job *job);
/* Returns at once for a job that was never submitted. */
void kw_pool_wait(kw_pool *pool, kw_compile_job *job);
/* Whether waiting would return at once. */
bool kw_pool_is_done(kw_pool *pool, const kw_compile_job *job);
/* Drops the job if it has not started, and says whether it did. Otherwise it must still be waited for. */
bool kw_pool_cancel(kw_pool *pool, kw_compile_job *job);

kw_pool_state kw_pool_read_state(kw_pool *pool);
/* Waits until more than `finished` jobs have, or none is left. */
void kw_pool_wait_for_more(kw_pool *pool, int64_t finished);

#endif
