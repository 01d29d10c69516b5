/* Compiles on threads, in the order submitted. */
#ifndef KW_GENERATOR_POOL_H
#define KW_GENERATOR_POOL_H

#include "generator/compile.h"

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

/* `threads` of 0 means one for each core that this process may use. */
kw_status kw_pool_create(int threads, kw_pool **out, kw_error *err);
/* Every job must have been waited for or cancelled. */
void kw_pool_free(kw_pool *pool);

void kw_pool_submit(kw_pool *pool, kw_compile_job *job);
/* Returns at once for a job that was never submitted. */
void kw_pool_wait(kw_pool *pool, kw_compile_job *job);
/* Drops the job if it has not started. Wait for it afterwards all the same. */
void kw_pool_cancel(kw_pool *pool, kw_compile_job *job);

#endif
