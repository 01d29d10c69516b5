#include "core/parallel.h"

#include <pthread.h>
#include <sched.h>

enum {
    MAX_THREADS = 64
};

typedef struct team {
    kw_task *task;
    void *user;
    pthread_mutex_t lock; /* over the rest */
    size_t next, end;     /* a failure lowers `end` to its own number */
    kw_error failure;
} team;

int kw_core_count(void)
{
    cpu_set_t cores;

    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

static void *work(void *user)
{
    team *t = user;
    kw_error why;

    pthread_mutex_lock(&t->lock);
    while (t->next < t->end) {
        size_t number = t->next++;
        pthread_mutex_unlock(&t->lock);
        kw_status status = t->task(t->user, number, &why);
        pthread_mutex_lock(&t->lock);
        if (status != KW_OK && number < t->end) {
            t->end = number;
            kw_error_set(&t->failure, status, "%s", why.message);
        }
    }
    pthread_mutex_unlock(&t->lock);
    return NULL;
}

kw_status kw_parallel_run(size_t count, int threads, kw_task *task, void *user, kw_error *err)
{
    team t = {.task = task, .user = user, .lock = PTHREAD_MUTEX_INITIALIZER, .end = count};
    size_t wanted = (size_t)(threads > 0 ? threads : kw_core_count()), started = 0;
    pthread_t others[MAX_THREADS - 1];

    while (started + 1 < wanted && started + 1 < count && started < KW_COUNT(others) &&
           pthread_create(&others[started], NULL, work, &t) == 0)
        started++;
    work(&t);
    for (size_t i = 0; i < started; i++)
        pthread_join(others[i], NULL);
    pthread_mutex_destroy(&t.lock);
    return t.failure.status == KW_OK ? KW_OK : kw_fail(err, t.failure.status, "%s", t.failure.message);
}
