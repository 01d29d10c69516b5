#include "tuner/command/crew.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct member {
    struct crew *crew;
    kw_setup own, *setup; /* the first member uses the caller's */
    struct member *lead;  /* the first of its model, which holds that model's queue and results */
    atomic_int next;
    json_t **results; /* for each shape; written only by the member that took it */
    kw_error failure; /* its first */
    bool left_out;    /* its worker did not start, so it took no job */
    pthread_t thread;
} member;

typedef struct crew {
    kw_crew_work *work;
    int shape_count, count;
    member *members;
} crew;

/* One line of progress cannot speak for several GPUs. */
static void tell_in_turn(kw_news kind, const char *line)
{
    kw_console_lock();
    if (kind != KW_NEWS_PROGRESS)
        kw_console_tell(kind, line);
    kw_console_unlock();
}

/* Returns whether the member can go on. After a fault of the GPU or the database, every later job would fail too. */
static bool do_job(member *m, int nth)
{
    kw_lab *lab = &m->setup->lab;
    kw_error why;
    kw_job job;

    why.status = kw_setup_job(m->setup, nth, &job, &why);
    if (why.status == KW_OK)
        why.status = m->crew->work(m->setup, &job, &m->lead->results[nth], &why);
    kw_job_free(&job);
    if (why.status == KW_OK)
        return true;
    if (m->failure.status == KW_OK)
        m->failure = why;
    if (m->crew->shape_count == 1 || !lab->has_gpu)
        return false;
    kw_lab_tell(lab, KW_NEWS_WARNING, "%s failed on GPU %d: %s",
                json_string_value(json_array_get(m->setup->shapes, (size_t)nth)), lab->options.ordinal, why.message);
    return why.status != KW_ERROR_DATABASE && kw_lab_need_worker(lab, NULL) == KW_OK;
}

static bool has_mate(const member *m)
{
    for (const member *other = m->crew->members; other < m->crew->members + m->crew->count; other++)
        if (other != m && other->lead == m->lead)
            return true;
    return false;
}

static void *serve(void *user)
{
    member *m = user;
    kw_lab *lab = &m->setup->lab;

    /* A GPU that cannot start must not take a job that its mates could do. */
    if (has_mate(m) && (m->failure.status = kw_lab_need_worker(lab, &m->failure)) != KW_OK) {
        kw_lab_tell(lab, KW_NEWS_WARNING, "GPU %d is left out: %s", lab->options.ordinal, m->failure.message);
        m->left_out = true;
        return NULL;
    }
    for (int nth; (nth = m->lead->next++) < m->crew->shape_count;)
        if (!do_job(m, nth))
            break;
    kw_worker_stop(&lab->worker); /* the end of the thread that started it would kill it */
    return NULL;
}

static int count_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

/* A script and a database connection each serve one thread. */
static kw_status open_own(member *m, const kw_setup *first, int ordinal, kw_error *err)
{
    kw_lab_options options = first->lab.options;

    options.ordinal = ordinal;
    m->own = (kw_setup){.request = first->request, .shapes = first->shapes};
    KW_TRY(kw_script_open(first->request->operand ? first->request->operand : KW_DEFAULT_KERNEL, &m->own.script, err));
    return kw_lab_open(&options, &m->own.lab, err);
}

static bool is_same_model(const member *a, const member *b)
{
    const kw_device *first = &a->setup->lab.device, *second = &b->setup->lab.device;
    return strcmp(first->name, second->name) == 0 && first->target.sm_count == second->target.sm_count;
}

static kw_status assemble(crew *c, kw_setup *first, const int *ordinals, kw_crew_check *check, kw_error *err)
{
    kw_lab_options *options = &first->lab.options;

    if (c->count > 1) {
        options->threads = ((options->threads ? options->threads : count_cores()) + c->count - 1) / c->count;
        options->tell = tell_in_turn;
    }
    for (int i = 0; i < c->count; i++) {
        member *m = &c->members[i];
        m->crew = c;
        m->setup = i ? &m->own : first;
        if (i)
            KW_TRY(open_own(m, first, ordinals[i], err));
        for (m->lead = c->members; !is_same_model(m->lead, m);)
            m->lead++;
        if (m->lead != m)
            continue;
        if (!(m->results = (json_t **)calloc((size_t)c->shape_count + 1, sizeof *m->results)))
            return kw_fail_memory(err);
        KW_TRY(kw_setup_try_jobs(m->setup, check, err));
    }
    return KW_OK;
}

static void run(crew *c)
{
    bool started[KW_MAX_DEVICES] = {false};

    for (int i = 1; i < c->count; i++)
        started[i] = pthread_create(&c->members[i].thread, NULL, serve, &c->members[i]) == 0;
    for (int i = 0; i < c->count; i++)
        if (!started[i])
            serve(&c->members[i]);
    for (int i = 1; i < c->count; i++)
        if (started[i])
            pthread_join(c->members[i].thread, NULL);
}

/* A job's failure says more than a GPU that was left out, whose mates took its jobs. */
static const kw_error *find_failure(const crew *c)
{
    const member *found = NULL;

    for (const member *m = c->members; m < c->members + c->count; m++)
        if (m->failure.status != KW_OK && (!found || (found->left_out && !m->left_out)))
            found = m;
    return found ? &found->failure : NULL;
}

static kw_status collect(const crew *c, json_t *results, kw_error *err)
{
    const kw_error *failure = find_failure(c);
    int jobs = 0, undone = 0;

    for (int nth = 0; nth < c->shape_count; nth++) {
        for (const member *m = c->members; m < c->members + c->count; m++) {
            jobs += m->lead == m;
            undone += m->lead == m && json_array_append(results, m->results[nth]) != 0;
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

kw_status kw_crew_run(kw_setup *first, kw_crew_check *check, kw_crew_work *work, json_t **results, kw_error *err)
{
    crew c = {.work = work, .shape_count = (int)json_array_size(first->shapes)};
    int ordinals[KW_MAX_DEVICES];

    KW_TRY(kw_setup_devices(first->request, ordinals, &c.count, err));
    if (!(c.members = calloc((size_t)c.count, sizeof *c.members)))
        return kw_fail_memory(err);
    kw_status status = assemble(&c, first, ordinals, check, err);
    if (status == KW_OK) {
        run(&c);
        status = collect(&c, *results = json_array(), err);
    }
    for (member *m = c.members; m < c.members + c.count; m++) {
        for (int nth = 0; m->results && nth < c.shape_count; nth++)
            json_decref(m->results[nth]);
        free((void *)m->results);
        kw_lab_close(&m->own.lab);
        kw_script_close(m->own.script);
    }
    free(c.members);
    return status;
}
