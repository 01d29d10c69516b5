#include "core/fork.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

/* A waiting fork keeps the gate shut, so that new work cannot starve it. */
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static atomic_int holders;

void kw_fork_hold(void)
{
    pthread_mutex_lock(&gate);
    holders++;
    pthread_mutex_unlock(&gate);
}

void kw_fork_release(void)
{
    holders--;
}

/* It polls, because a condition variable would be one more thing that the child could inherit in use. */
static void shut_gate(void)
{
    const struct timespec pause = {.tv_nsec = 1000000};

    pthread_mutex_lock(&gate);
    while (holders > 0)
        nanosleep(&pause, NULL);
}

static void open_gate(void)
{
    pthread_mutex_unlock(&gate);
}

/* The handler that is registered first runs last, so a thread may reach the gate with a lock that another one takes. */
__attribute__((constructor(101))) static void watch_forks(void)
{
    pthread_atfork(shut_gate, open_gate, open_gate);
}
