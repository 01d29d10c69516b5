#include "tuner/command/devices.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct gpu {
    struct schedule *schedule;
    kw_setup own, *setup; /* the first GPU uses the caller's */
    struct gpu *lead;     /* the first of its model, which holds that model's queue and results */
    atomic_int next;
    json_t **results; /* for each shape; written only by the GPU that took it */
    kw_error failure; /* its first */
    bool left_out;    /* its worker did not start, so it took no job */
    pthread_t thread;
} gpu;

typedef struct schedule {
    kw_devices_work *work;
    int shape_count, count;
    gpu *gpus;
} schedule;

/* One line of progress cannot speak for several GPUs. */
static void tell_in_turn(kw_news kind, const char *line)
{
    kw_console_lock();
    if (kind != KW_NEWS_PROGRESS)
        kw_console_tell(kind, line);
    kw_console_unlock();
}

/* Tells the session of the job that is next in the queue, so that it can compile ahead. A mate may yet take that. */
static kw_status work_on(gpu *g, const kw_job *job, json_t **result, kw_error *err)
{
    kw_setup quiet = *g->setup;
    kw_job upcoming = {0};
    int next = g->lead->next;

    quiet.session.options.tell = NULL;
    if (next < g->schedule->shape_count && kw_setup_job(&quiet, next, &upcoming, NULL) == KW_OK)
        g->setup->session.upcoming = &upcoming;
    kw_status status = g->schedule->work(g->setup, job, result, err);
    g->setup->session.upcoming = NULL;
    kw_job_free(&upcoming);
    return status;
}

/* Returns whether the GPU can go on. After a fault of the GPU or the database, every later job would fail too. */
static bool do_job(gpu *g, int nth)
{
    kw_session *session = &g->setup->session;
    kw_error why;
    kw_job job;

    why.status = kw_setup_job(g->setup, nth, &job, &why);
    if (why.status == KW_OK)
        why.status = work_on(g, &job, &g->lead->results[nth], &why);
    kw_job_free(&job);
    if (why.status == KW_OK)
        return true;
    if (g->failure.status == KW_OK)
        g->failure = why;
    if (g->schedule->shape_count == 1 || !session->has_gpu)
        return false;
    kw_session_tell(session, KW_NEWS_WARNING, "%s failed on GPU %d: %s",
                    json_string_value(json_array_get(g->setup->shapes, (size_t)nth)), session->options.ordinal,
                    why.message);
    return why.status != KW_ERROR_DATABASE && kw_session_need_worker(session, NULL) == KW_OK;
}

static bool has_mate(const gpu *g)
{
    for (const gpu *other = g->schedule->gpus; other < g->schedule->gpus + g->schedule->count; other++)
        if (other != g && other->lead == g->lead)
            return true;
    return false;
}

static void *serve(void *user)
{
    gpu *g = user;
    kw_session *session = &g->setup->session;

    /* A GPU that cannot start must not take a job that its mates could do. */
    if (has_mate(g) && (g->failure.status = kw_session_need_worker(session, &g->failure)) != KW_OK) {
        kw_session_tell(session, KW_NEWS_WARNING, "GPU %d is left out: %s", session->options.ordinal,
                        g->failure.message);
        g->left_out = true;
        return NULL;
    }
    for (int nth; (nth = g->lead->next++) < g->schedule->shape_count;)
        if (!do_job(g, nth))
            break;
    kw_worker_stop(&session->worker); /* the end of the thread that started it would kill it */
    return NULL;
}

static int count_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

/* A script and a database connection each serve one thread. */
static kw_status open_own(gpu *g, const kw_setup *first, int ordinal, kw_error *err)
{
    kw_session_options options = first->session.options;

    options.ordinal = ordinal;
    g->own = (kw_setup){.request = first->request, .shapes = first->shapes};
    KW_TRY(kw_script_open(first->request->operand ? first->request->operand : KW_DEFAULT_KERNEL, &g->own.script, err));
    return kw_session_open(&options, &g->own.session, err);
}

static bool is_same_model(const gpu *a, const gpu *b)
{
    const kw_device *first = &a->setup->session.device, *second = &b->setup->session.device;
    return strcmp(first->name, second->name) == 0 && first->target.sm_count == second->target.sm_count;
}

static kw_status assemble(schedule *s, kw_setup *first, const int *ordinals, kw_devices_check *check, kw_error *err)
{
    kw_session_options *options = &first->session.options;

    if (s->count > 1) {
        options->threads = ((options->threads ? options->threads : count_cores()) + s->count - 1) / s->count;
        first->session.compiler.threads = options->threads;
        options->tell = tell_in_turn;
    }
    for (int i = 0; i < s->count; i++) {
        gpu *g = &s->gpus[i];
        g->schedule = s;
        g->setup = i ? &g->own : first;
        if (i)
            KW_TRY(open_own(g, first, ordinals[i], err));
        for (g->lead = s->gpus; !is_same_model(g->lead, g);)
            g->lead++;
        if (g->lead != g)
            continue;
        if (!(g->results = (json_t **)calloc((size_t)s->shape_count + 1, sizeof *g->results)))
            return kw_fail_memory(err);
        KW_TRY(kw_setup_try_jobs(g->setup, check, err));
    }
    return KW_OK;
}

static void run(schedule *s)
{
    bool started[KW_MAX_DEVICES] = {false};

    for (int i = 1; i < s->count; i++)
        started[i] = pthread_create(&s->gpus[i].thread, NULL, serve, &s->gpus[i]) == 0;
    for (int i = 0; i < s->count; i++)
        if (!started[i])
            serve(&s->gpus[i]);
    for (int i = 1; i < s->count; i++)
        if (started[i])
            pthread_join(s->gpus[i].thread, NULL);
}

/* A job's failure says more than a GPU that was left out, whose mates took its jobs. */
static const kw_error *find_failure(const schedule *s)
{
    const gpu *found = NULL;

    for (const gpu *g = s->gpus; g < s->gpus + s->count; g++)
        if (g->failure.status != KW_OK && (!found || (found->left_out && !g->left_out)))
            found = g;
    return found ? &found->failure : NULL;
}

static kw_status collect(const schedule *s, json_t *results, kw_error *err)
{
    const kw_error *failure = find_failure(s);
    int jobs = 0, undone = 0;

    for (int nth = 0; nth < s->shape_count; nth++) {
        for (const gpu *g = s->gpus; g < s->gpus + s->count; g++) {
            jobs += g->lead == g;
            undone += g->lead == g && json_array_append(results, g->results[nth]) != 0;
        }
    }
    if (undone == 0)
        return KW_OK;
    if (!failure)
        return kw_fail_memory(err);
    if (jobs == 1)
        return kw_fail(err, failure->status, "%s", failure->message);
    return kw_fail(err, failure->status,
                   "%d of %d keys were not tuned, and the same command tries them again; one failure: %s", undone, jobs,
                   failure->message);
}

kw_status kw_devices_run(kw_setup *first, kw_devices_check *check, kw_devices_work *work, json_t **results,
                         kw_error *err)
{
    schedule s = {.work = work, .shape_count = (int)json_array_size(first->shapes)};
    int ordinals[KW_MAX_DEVICES];

    KW_TRY(kw_setup_devices(first->request, ordinals, &s.count, err));
    if (!(s.gpus = calloc((size_t)s.count, sizeof *s.gpus)))
        return kw_fail_memory(err);
    kw_status status = assemble(&s, first, ordinals, check, err);
    if (status == KW_OK) {
        run(&s);
        status = collect(&s, *results = json_array(), err);
    }
    for (gpu *g = s.gpus; g < s.gpus + s.count; g++) {
        for (int nth = 0; g->results && nth < s.shape_count; nth++)
            json_decref(g->results[nth]);
        free((void *)g->results);
        kw_session_close(&g->own.session);
        kw_script_close(g->own.script);
    }
    free(s.gpus);
    return status;
}
