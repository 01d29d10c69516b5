#include "generator/pool.h"

#include "core/parallel.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MAX_THREADS = 64
};

struct kw_pool {
    pthread_mutex_t lock;
    pthread_cond_t submitted, finished;
    kw_compile_job *queue;
    bool closing;
    int thread_count;
    pthread_t threads[MAX_THREADS];
};

static void *serve(void *user)
{
    kw_pool *pool = user;

    /* On Linux this lowers one thread's priority, so that compiling never keeps a timed launch waiting for a core. */
    int niceness = nice(10);
    (void)niceness;
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        kw_compile_job *job = pool->queue;
        if (!job) {
            pthread_cond_wait(&pool->submitted, &pool->lock);
            continue;
        }
        pool->queue = job->next;
        pthread_mutex_unlock(&pool->lock);
        job->status = kw_unit_compile(&job->unit, &job->cubin, &job->error);
        pthread_mutex_lock(&pool->lock);
        job->pending = false;
        pthread_cond_broadcast(&pool->finished);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

kw_status kw_pool_create(int threads, kw_pool **out, kw_error *err)
{
    kw_pool *pool = calloc(1, sizeof *pool);

    *out = NULL;
    if (!pool)
        return kw_fail_memory(err);
    if (threads < 1)
        threads = kw_core_count();
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->submitted, NULL);
    pthread_cond_init(&pool->finished, NULL);
    while (pool->thread_count < threads && pool->thread_count < MAX_THREADS &&
           pthread_create(&pool->threads[pool->thread_count], NULL, serve, pool) == 0)
        pool->thread_count++;
    if (pool->thread_count == 0) {
        kw_pool_free(pool);
        return kw_fail(err, KW_ERROR_SYSTEM, "cannot start a thread to compile on");
    }
    *out = pool;
    return KW_OK;
}

void kw_pool_free(kw_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->submitted);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    pthread_cond_destroy(&pool->finished);
    pthread_cond_destroy(&pool->submitted);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

/* The link that points at `job`, or the empty one at the queue's end. */
static kw_compile_job **link_to(kw_pool *pool, const kw_compile_job *job)
{
    kw_compile_job **link = &pool->queue;

    while (*link && *link != job)
        link = &(*link)->next;
    return link;
}

void kw_pool_submit(kw_pool *pool, kw_compile_job *job)
{
    pthread_mutex_lock(&pool->lock);
    job->pending = true;
    job->next = NULL;
    *link_to(pool, job) = job;
    pthread_cond_signal(&pool->submitted);
    pthread_mutex_unlock(&pool->lock);
}

void kw_pool_wait(kw_pool *pool, kw_compile_job *job)
{
    pthread_mutex_lock(&pool->lock);
    while (job->pending)
        pthread_cond_wait(&pool->finished, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

void kw_pool_cancel(kw_pool *pool, kw_compile_job *job)
{
    pthread_mutex_lock(&pool->lock);
    kw_compile_job **link = link_to(pool, job);
    if (*link) {
        *link = job->next;
        job->pending = false;
        job->status = kw_fail(&job->error, KW_ERROR_COMPILE, "the compile was cancelled");
    }
    pthread_mutex_unlock(&pool->lock);
}
