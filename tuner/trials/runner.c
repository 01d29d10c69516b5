#include "tuner/trials/runner.h"

#include "runtime/jit/fallback.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LOAD_SECONDS 120.0 /* at least: a plain reference can be slow */

struct kw_queued {
    json_t *variant;
    kw_text declined;
    kw_compile_job job;
    kw_queued *next;
};

static kw_status compile_support(kw_runner *runner, kw_error *err)
{
    kw_session *session = runner->session;
    kw_compile_job job = {0};

    kw_status status = kw_problem_generate_support(&runner->job->problem, runner->default_variant, &job.unit, err);
    if (status == KW_OK && (status = kw_session_compile(session, &job, err)) == KW_OK) {
        status = kw_session_need_worker(session, err); /* while that compiles */
        kw_pool_wait(session->pool, &job);
        if (status == KW_OK && job.status != KW_OK)
            status = kw_fail(err, job.status, "%s", job.error.message);
    }
    runner->support = job.cubin;
    kw_unit_free(&job.unit);
    return status == KW_OK ? kw_cubins_write(session->store, &runner->support, err) : status;
}

static kw_status open_runner(kw_runner *runner, const char *purpose, const json_t *settings, kw_error *err)
{
    const kw_job *job = runner->job;
    kw_session *session = runner->session;
    const char *generator;
    kw_cost cost;

    KW_TRY(kw_job_generator(job, &generator, err));
    KW_TRY(kw_session_need_writable(session, err));
    KW_TRY(kw_problem_nearest(&job->problem, NULL, NULL, &runner->default_variant, err));
    KW_TRY(compile_support(runner, err));
    KW_TRY(kw_runner_load(runner, NULL, NULL, err));
    KW_TRY(kw_problem_cost(&job->problem, runner->valid, &cost, err));
    kw_job_append_inputs(&runner->inputs, job);
    runner->run = (kw_run){
        .key = kw_problem_key(&job->problem),
        .device = &session->device,
        .profile = job->profile,
        .timing = kw_job_timing(job),
        .inputs = kw_text_string(&runner->inputs),
        .purpose = purpose,
        .bytes = cost.bytes,
        .flops = cost.flops,
    };
    return purpose ? kw_run_start(session->store, &runner->run, settings, err) : KW_OK;
}

kw_status kw_runner_open(kw_session *session, const kw_job *job, const char *purpose, json_t *settings, kw_runner *out,
                         kw_error *err)
{
    *out = (kw_runner){.session = session, .job = job, .unchecked = json_array(), .deadline = INFINITY};
    kw_status status = open_runner(out, purpose, settings, err);
    json_decref(settings);
    return status;
}

void kw_runner_close(kw_runner *runner)
{
    if (!runner->session)
        return;
    kw_runner_drain(runner);
    runner->session->loaded = NULL;
    kw_text_free(&runner->inputs);
    json_decref(runner->default_variant);
    json_decref(runner->valid);
    json_decref(runner->unchecked);
    kw_cubin_free(&runner->support);
    *runner = (kw_runner){0};
}

kw_status kw_runner_submit(kw_runner *runner, json_t *variant, kw_error *err)
{
    const kw_problem *problem = &runner->job->problem;
    kw_queued *queued = calloc(1, sizeof *queued), **end = &runner->queue;

    if (!queued)
        return kw_fail_memory(err);
    while (*end)
        end = &(*end)->next;
    *end = queued;
    queued->variant = json_incref(variant);
    KW_TRY(kw_problem_decline(problem, variant, false, &queued->declined, err));
    if (queued->declined.size > 0)
        return KW_OK;
    KW_TRY(kw_problem_generate(problem, variant, &queued->job.unit, err));
    return kw_session_compile(runner->session, &queued->job, err);
}

void kw_runner_take(kw_runner *runner, kw_trial *out)
{
    kw_queued *oldest = runner->queue;

    runner->queue = oldest->next;
    kw_pool_wait(runner->session->pool, &oldest->job);
    *out = (kw_trial){.variant = oldest->variant, .cubin = oldest->job.cubin, .message = oldest->declined};
    if (oldest->declined.size > 0) {
        out->outcome = KW_OUTCOME_DECLINED;
    } else if (oldest->job.status != KW_OK) {
        out->outcome = KW_OUTCOME_COMPILE_ERROR;
        kw_text_printf(&out->message, "%s", oldest->job.error.message);
    }
    kw_unit_free(&oldest->job.unit);
    free(oldest);
}

void kw_runner_drain(kw_runner *runner)
{
    for (kw_queued *queued = runner->queue; queued; queued = queued->next)
        kw_pool_cancel(runner->session->pool, &queued->job);
    while (runner->queue) {
        kw_trial dropped;
        kw_runner_take(runner, &dropped);
        kw_trial_free(&dropped);
    }
}

static json_t *values_to_json(const kw_signature *signature, const kw_shape *shape)
{
    json_t *values = json_array();

    for (int i = 0; i < signature->dim_count; i++)
        json_array_append_new(values, json_integer(shape->values[i]));
    return values;
}

static kw_status describe_test_case(const kw_runner *runner, const kw_test_case *test_case, json_t **out, kw_error *err)
{
    const kw_script *script = runner->job->problem.script;
    json_t *generator = NULL, *comparisons;

    /* A plan holds run-time dimensions as symbols, so the job's own problem gives the plans of every test case. */
    if (test_case->generator)
        KW_TRY(kw_problem_support_plan(&runner->job->problem, test_case->generator, &generator, err));
    kw_status status = kw_problem_comparisons(&runner->job->problem, &comparisons, err);
    if (status != KW_OK) {
        json_decref(generator);
        return status;
    }
    *out = json_pack("{s:s, s:O, s:o, s:O, s:o*, s:o, s:O, s:b, s:b}", "do", "load", "signature",
                     script->signature->json, "values", values_to_json(script->signature, &test_case->shape),
                     "reference", runner->support.plan, "generator", generator, "comparisons", comparisons,
                     "repeatable", json_boolean(script->description.repeatable), "hostile", test_case->hostile,
                     "padded", test_case->padded);
    return *out ? KW_OK : kw_fail_memory(err);
}

/* Returns the number of blobs. */
static int attach_given(const kw_job *job, json_t *request, kw_blob *blobs)
{
    json_t *positions = json_object();
    int count = 1;

    for (int i = 0; i < KW_MAX_ARGS; i++) {
        if (!job->given[i].values)
            continue;
        json_object_set_new(positions, job->problem.script->signature->args[i].name, json_integer(count));
        blobs[count++] = (kw_blob){job->given[i].values, job->given[i].count * sizeof(int64_t)};
    }
    json_object_set_new(request, "given", positions);
    json_object_set(request, "pages", job->pages);
    return count;
}

kw_status kw_runner_load(kw_runner *runner, const kw_test_case *test_case, bool *fits, kw_error *err)
{
    kw_blob blobs[KW_MAX_BLOBS] = {{runner->support.code.data, runner->support.code.size}};
    kw_test_case own = {.shape = runner->job->problem.shape};
    kw_session *session = runner->session;
    json_t *request;
    kw_message reply;
    kw_error why;

    KW_TRY(kw_session_need_worker(session, err));
    if (!test_case && session->loaded == runner)
        return KW_OK;
    KW_TRY(kw_job_generator(runner->job, &own.generator, err));
    KW_TRY(describe_test_case(runner, test_case ? test_case : &own, &request, err));
    int count = test_case ? 1 : attach_given(runner->job, request, blobs);
    session->loaded = NULL;
    kw_answer answer = kw_worker_ask(&session->worker, request, blobs, count,
                                     fmax(LOAD_SECONDS, session->options.trial_seconds), &reply, &why);

    bool too_large = answer == KW_ANSWER_REFUSED && (why.status == KW_ERROR_SYSTEM || why.status == KW_ERROR_INPUT);
    if (fits)
        *fits = !too_large;
    if (answer != KW_ANSWER_OK && !(fits && too_large))
        return kw_fail(err, why.status, "cannot make the inputs and run the reference of %s: %s",
                       runner->job->problem.script->signature->name, why.message);
    if (!test_case) {
        session->loaded = runner;
        json_decref(runner->valid);
        runner->valid = json_incref(json_object_get(reply.body, "valid"));
    }
    kw_message_free(&reply);
    return KW_OK;
}

static json_t *timed_request(const kw_runner *runner, const char *what, kw_visit visit)
{
    return json_pack("{s:s, s:b, s:i, s:f, s:b, s:f}", "do", what, "check", visit.check, "samples", visit.samples,
                     "cutoff_ns", visit.cutoff_ns, "cold", runner->job->cold, "bytes", runner->run.bytes);
}

static kw_outcome outcome_of_failure(kw_answer answer, kw_status status)
{
    if (answer != KW_ANSWER_REFUSED)
        return answer == KW_ANSWER_LATE ? KW_OUTCOME_TIMEOUT : KW_OUTCOME_CRASHED;
    /* A plan that does not match its code is the script's mistake. Anything else is a limit of this GPU or shape. */
    return status == KW_ERROR_SCRIPT ? KW_OUTCOME_COMPILE_ERROR : KW_OUTCOME_DECLINED;
}

void kw_runner_visit(kw_runner *runner, kw_trial *trial, kw_visit visit, json_t **reply, bool *intact)
{
    const kw_blob code = {trial->cubin.code.data, trial->cubin.code.size};
    json_t *request = timed_request(runner, "trial", visit);
    kw_session *session = runner->session;
    kw_message message;
    kw_error why;

    json_object_set(request, "plan", trial->cubin.plan);
    kw_answer answer =
        kw_worker_ask(&session->worker, request, &code, 1, session->options.trial_seconds, &message, &why);
    if (answer != KW_ANSWER_OK) {
        trial->outcome = outcome_of_failure(answer, why.status);
        kw_text_printf(&trial->message, "%s", why.message);
    } else if (json_object_get(message.body, "fault")) {
        trial->outcome = KW_OUTCOME_WRONG;
        kw_text_printf(&trial->message, "%s", kw_json_string(message.body, "fault"));
    }
    bool kept = session->worker.pid && !kw_json_flag(message.body, "spoilt");
    if (!kept)
        session->loaded = NULL;
    if (intact)
        *intact = kept;
    if (reply)
        *reply = json_incref(message.body);
    kw_message_free(&message);
}

kw_status kw_runner_record(kw_runner *runner, const char *stage, const kw_trial *trial, kw_error *err)
{
    kw_store *store = runner->session->store;

    if (trial->outcome >= KW_OUTCOME_WRONG && json_equal(trial->variant, runner->incumbent)) {
        KW_TRY(kw_run_drop_winner(store, &runner->run, runner->incumbent,
                                  err)); /* first, so that no kill can leave it in use */
        runner->incumbent = NULL;
        kw_session_tell(runner->session, KW_NEWS_WARNING, "the stored winner failed (%s), and is removed",
                        kw_outcome_names[trial->outcome]);
    }
    return kw_run_add_trial(store, &runner->run, stage, trial, err);
}

/* Takes over `request`. */
static kw_status ask_own(kw_runner *runner, json_t *request, const char *doing, kw_message *reply, kw_error *err)
{
    kw_session *session = runner->session;
    kw_error why;

    kw_status status = kw_runner_load(runner, NULL, NULL, err);
    if (status != KW_OK) {
        json_decref(request);
        return status;
    }
    if (kw_worker_ask(&session->worker, request, NULL, 0, session->options.trial_seconds, reply, &why) != KW_ANSWER_OK)
        return kw_fail(err, why.status, "cannot %s: %s", doing, why.message);
    return KW_OK;
}

kw_status kw_runner_time_floor(kw_runner *runner, const char *which, int samples, json_t *out, kw_error *err)
{
    const kw_problem *problem = &runner->job->problem;
    bool empty = strcmp(which, "empty") == 0;
    json_t *plan = NULL;
    kw_message reply;

    if (!empty && problem->script->description.has_probe)
        KW_TRY(kw_problem_support_plan(problem, "probe", &plan, err));
    json_t *request = timed_request(runner, plan ? "trial" : "probe", (kw_visit){.samples = samples});
    json_object_update_new(request, json_pack("{s:o*, s:b}", "plan", plan, "empty", empty));
    KW_TRY(ask_own(runner, request, "time the probe", &reply, err));
    json_array_extend(out, json_object_get(reply.body, "samples"));
    kw_message_free(&reply);
    return KW_OK;
}

kw_status kw_runner_read_input(kw_runner *runner, const char *name, kw_array *out, kw_error *err)
{
    const kw_problem *problem = &runner->job->problem;
    kw_message reply;
    int64_t elements;
    int position;

    *out = (kw_array){0};
    KW_TRY(kw_job_find_steering(runner->job, name, &position, err));
    const kw_argument *arg = &problem->script->signature->args[position];
    KW_TRY(kw_argument_extents(arg, problem->shape.values, out->extents, &elements, err));
    KW_TRY(ask_own(runner, json_pack("{s:s, s:s}", "do", "read", "name", arg->name), "read the input", &reply, err));
    out->rank = arg->rank;
    out->count = (size_t)elements;
    out->values = (int64_t *)reply.blobs[0].data;
    reply.blobs[0] = (kw_text){0};
    kw_message_free(&reply);
    return KW_OK;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double quantile(const double *sorted, size_t count, double share)
{
    double place = share * (double)(count - 1);
    size_t below = (size_t)place, above = below + 1 < count ? below + 1 : below;
    return sorted[below] + (place - (double)below) * (sorted[above] - sorted[below]);
}

void kw_samples_summarize(const json_t *samples, double *median, double *spread)
{
    double sorted[256];
    size_t count = json_array_size(samples) < KW_COUNT(sorted) ? json_array_size(samples) : KW_COUNT(sorted);

    *median = *spread = 0;
    if (count == 0)
        return;
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_number_value(json_array_get(samples, i));
    qsort(sorted, count, sizeof *sorted, ascending);
    *median = quantile(sorted, count, 0.5);
    *spread = quantile(sorted, count, 0.75) - quantile(sorted, count, 0.25);
}
