#include "generator/pool.h"

#include "core/parallel.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_THREADS = 64
};

struct kw_pool {
    pthread_mutex_t lock;
    pthread_cond_t submitted, finished;
    kw_compile_job *queue;
    bool closing;
    kw_pool_state state;
    pthread_t threads[MAX_THREADS];
};

/* The time that this thread has had on a core. */
static double count_own_seconds(void)
{
    struct timespec used;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
}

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
        double started = count_own_seconds();
        job->status = kw_unit_compile(&job->unit, &job->cubin, &job->error);
        pthread_mutex_lock(&pool->lock);
        pool->state.seconds += count_own_seconds() - started;
        pool->state.unfinished--;
        pool->state.finished++;
        job->pending = false;
        pthread_cond_broadcast(&pool->finished);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

int kw_pool_count_threads(int asked)
{
    int threads = asked < 1 ? kw_core_count() : asked;
    return threads < MAX_THREADS ? threads : MAX_THREADS;
}

kw_status kw_pool_create(int threads, kw_pool **out, kw_error *err)
{
    kw_pool *pool = calloc(1, sizeof *pool);

    *out = NULL;
    if (!pool)
        return kw_fail_memory(err);
    threads = kw_pool_count_threads(threads);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->submitted, NULL);
    pthread_cond_init(&pool->finished, NULL);
    while (pool->state.threads < threads && pthread_create(&pool->threads[pool->state.threads], NULL, serve, pool) == 0)
        pool->state.threads++;
    if (pool->state.threads == 0) {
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
    for (int i = 0; i < pool->state.threads; i++)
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
    pool->state.unfinished++;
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

bool kw_pool_is_done(kw_pool *pool, const kw_compile_job *job)
{
    pthread_mutex_lock(&pool->lock);
    bool is_done = !job->pending;
    pthread_mutex_unlock(&pool->lock);
    return is_done;
}

bool kw_pool_cancel(kw_pool *pool, kw_compile_job *job)
{
    pthread_mutex_lock(&pool->lock);
    kw_compile_job **link = link_to(pool, job);
    bool was_queued = *link != NULL;
    if (was_queued) {
        *link = job->next;
        job->pending = false;
        job->status = kw_fail(&job->error, KW_ERROR_COMPILE, "the compile was cancelled");
        pool->state.unfinished--;
    }
    pthread_mutex_unlock(&pool->lock);
    return was_queued;
}

kw_pool_state kw_pool_read_state(kw_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    kw_pool_state state = pool->state;
    pthread_mutex_unlock(&pool->lock);
    return state;
}

void kw_pool_wait_for_more(kw_pool *pool, int64_t finished)
{
    pthread_mutex_lock(&pool->lock);
    while (pool->state.finished <= finished && pool->state.unfinished > 0)
        pthread_cond_wait(&pool->finished, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}
