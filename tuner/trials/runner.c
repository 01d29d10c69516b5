#include "tuner/trials/runner.h"

#include "cache/refutations.h"
#include "core/machine_code.h"
#include "generator/checks.h"
#include "generator/linkage.h"
#include "generator/nearest.h"
#include "runtime/jit/maker.h"
#include "tuner/trials/batches.h"
#include "tuner/trials/memory.h"
#include "tuner/trials/warnings.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LOAD_SECONDS 120.0 /* at least: a plain reference can be slow */

struct kw_queued {
    json_t *variant;
    kw_text declined;
    kw_ticket ticket;
    kw_queued *next;
};

static kw_status compile_support(kw_runner *runner, kw_error *err)
{
    kw_session *session = runner->session;
    kw_ticket ticket = {0};

    kw_status status = kw_problem_generate_support(&runner->job->problem, runner->default_variant, &ticket.unit, err);
    if (status == KW_OK)
        status = kw_compiler_begin(&session->compiler, session->store, &ticket, err);
    if (status == KW_OK)
        status = kw_session_need_worker(session, err); /* while that compiles */
    if (status != KW_OK) {
        kw_compiler_drop(&session->compiler, &ticket);
        return status;
    }
    KW_TRY(kw_compiler_take(&session->compiler, &ticket, &runner->support, err));
    kw_warnings_tell(session, &runner->support);
    return kw_cubins_write(session->store, &runner->support, err);
}

kw_status kw_runner_compile_ahead(kw_session *session, const kw_job *job, const json_t *variant, kw_error *err)
{
    json_t *usual = NULL;
    kw_unit unit;

    if (!variant)
        KW_TRY(kw_problem_nearest(&job->problem, NULL, NULL, &usual, err));
    kw_status status = variant ? kw_problem_generate(&job->problem, variant, &unit, err)
                               : kw_problem_generate_support(&job->problem, usual, &unit, err);
    if (status == KW_OK)
        status = kw_compiler_begin_ahead(&session->compiler, session->store, &unit, err);
    kw_unit_free(&unit);
    json_decref(usual);
    return status;
}

static kw_status open_runner(kw_runner *runner, const char *purpose, const json_t *settings, kw_error *err)
{
    const kw_job *job = runner->job;
    kw_session *session = runner->session;
    const char *generator;
    kw_cost cost;

    KW_TRY(kw_job_generator(job, &generator, err));
    if (!purpose || strcmp(purpose, "explain") != 0) /* which can do without checking */
        KW_TRY(kw_job_need_reference(job, err));
    KW_TRY(kw_store_need_writable(session->store, err));
    KW_TRY(kw_problem_nearest(&job->problem, NULL, NULL, &runner->default_variant, err));
    KW_TRY(compile_support(runner, err));
    KW_TRY(kw_problem_identify_checks(&job->problem, &runner->support, &runner->checks, err));
    if (job->caller) /* nothing says whether its reference is the one of last time */
        runner->checks = kw_checks_add_outside(runner->checks, job->caller);
    KW_TRY(kw_memory_fit(session, &runner->fitted, err));
    KW_TRY(kw_runner_load(runner, NULL, NULL, err));
    KW_TRY(kw_batches_cost(job, runner->valid, &cost, err));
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
        .checks = runner->checks.hex,
    };
    return purpose ? kw_run_start(session->store, &runner->run, settings, err) : KW_OK;
}

kw_status kw_runner_open(kw_session *session, const kw_job *job, const char *purpose, json_t *settings, kw_runner *out,
                         kw_error *err)
{
    *out = (kw_runner){
        .session = session, .job = &out->fitted, .fitted = *job, .unchecked = json_array(), .deadline = INFINITY};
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
    KW_TRY(kw_problem_generate(problem, variant, &queued->ticket.unit, err));
    return kw_compiler_begin(&runner->session->compiler, runner->session->store, &queued->ticket, err);
}

static void take(kw_runner *runner, kw_queued **link, kw_trial *out)
{
    kw_queued *queued = *link;
    kw_error why;

    *link = queued->next;
    *out = (kw_trial){.variant = queued->variant, .message = queued->declined};
    if (queued->declined.size > 0) {
        out->outcome = KW_OUTCOME_DECLINED;
    } else if (kw_compiler_take(&runner->session->compiler, &queued->ticket, &out->cubin, &why) != KW_OK) {
        out->outcome = KW_OUTCOME_COMPILE_ERROR;
        kw_text_printf(&out->message, "%s", why.message);
    }
    kw_warnings_tell(runner->session, &out->cubin);
    free(queued);
}

void kw_runner_take(kw_runner *runner, kw_trial *out)
{
    take(runner, &runner->queue, out);
}

static bool is_ready(const kw_runner *runner, const kw_queued *queued)
{
    return kw_compiler_is_ready(&runner->session->compiler, &queued->ticket);
}

void kw_runner_take_any(kw_runner *runner, kw_trial *out)
{
    for (;;) {
        const kw_pool_state before = kw_compiler_state(&runner->session->compiler);
        for (kw_queued **link = &runner->queue; *link; link = &(*link)->next) {
            if (is_ready(runner, *link)) {
                take(runner, link, out);
                return;
            }
        }
        kw_compiler_wait_for_more(&runner->session->compiler, &before);
    }
}

bool kw_runner_is_oldest_ready(const kw_runner *runner)
{
    return runner->queue && is_ready(runner, runner->queue);
}

int kw_runner_count_ready(const kw_runner *runner)
{
    int count = 0;

    for (const kw_queued *queued = runner->queue; queued; queued = queued->next)
        count += is_ready(runner, queued);
    return count;
}

void kw_runner_drain(kw_runner *runner)
{
    while (runner->queue) {
        kw_queued *queued = runner->queue;
        runner->queue = queued->next;
        kw_compiler_drop(&runner->session->compiler, &queued->ticket);
        json_decref(queued->variant);
        kw_text_free(&queued->declined);
        free(queued);
    }
}

static bool holds(const kw_runner *runner, const kw_test_case *test_case)
{
    const kw_test_case *loaded = &runner->loaded;

    if (runner->session->loaded != runner || runner->loaded_own != !test_case)
        return false;
    return !test_case || (memcmp(&loaded->shape, &test_case->shape, sizeof loaded->shape) == 0 &&
                          loaded->generator == test_case->generator && loaded->hostile == test_case->hostile &&
                          loaded->padded == test_case->padded && loaded->batch == test_case->batch);
}

/* The caller frees the order's generator and comparisons, after a failure too. */
static kw_status write_load_order(const kw_runner *runner, kw_order *out, kw_error *err)
{
    const kw_test_case *wanted = &runner->loaded;
    const kw_job *job = runner->job;

    *out = (kw_order){
        .kind = KW_ORDER_LOAD,
        .cubin = {runner->support.code.data, runner->support.code.size},
        .plan = runner->support.plan,
        .workload.shape = wanted->shape,
        .workload.repeatable = job->problem.script->description.repeatable,
        .workload.hostile = wanted->hostile,
        .workload.padded = wanted->padded,
        .workload.signature = job->problem.script->signature->json,
    };
    if (job->batch_count > 0 && (runner->loaded_own || wanted->batch > 0)) {
        out->workload.batches = job->batches + wanted->batch;
        out->workload.batch_count = runner->loaded_own ? job->batch_count : 1;
    }
    snprintf(out->workload.caller, sizeof out->workload.caller, "%s", job->caller ? job->caller : "");
    /* A plan holds run-time dimensions as symbols, so the job's own problem gives the plans of every test case. */
    if (wanted->generator && !(job->caller && runner->loaded_own))
        KW_TRY(kw_problem_support_plan(&job->problem, wanted->generator, &out->workload.generator, err));
    return kw_problem_comparisons(&job->problem, &out->workload.comparisons, err);
}

static kw_status send_load_order(kw_runner *runner, const kw_order *order, bool *fits, kw_error *err)
{
    kw_session *session = runner->session;
    kw_answer answer = KW_ANSWER_DISTURBED;
    kw_reply reply;

    for (int attempt = 1; answer == KW_ANSWER_DISTURBED; attempt++) {
        KW_TRY(kw_session_need_worker(session, err));
        answer = kw_session_ask(session, order, fmax(LOAD_SECONDS, session->options.trial_seconds), NULL, &reply);
        if (answer == KW_ANSWER_DISTURBED)
            KW_TRY(kw_session_allow_retry(session, attempt, &reply.error, err));
    }
    const kw_error *why = &reply.error;
    if (fits && answer == KW_ANSWER_REFUSED && (why->status == KW_ERROR_SYSTEM || why->status == KW_ERROR_INPUT)) {
        *fits = false;
        return KW_OK;
    }
    if (answer != KW_ANSWER_OK)
        return kw_fail(err, why->status, "cannot make the inputs and run the reference of %s: %s",
                       runner->job->problem.script->signature->name, why->message);
    session->loaded = runner;
    if (runner->loaded_own)
        memcpy(runner->valid, reply.valid, sizeof runner->valid);
    return KW_OK;
}

kw_status kw_runner_load(kw_runner *runner, const kw_test_case *test_case, bool *fits, kw_error *err)
{
    kw_test_case own = {.shape = runner->job->problem.shape};
    kw_order order;

    if (fits)
        *fits = true;
    KW_TRY(kw_session_need_worker(runner->session, err));
    if (holds(runner, test_case))
        return KW_OK;
    KW_TRY(kw_job_generator(runner->job, &own.generator, err));
    runner->session->loaded = NULL;
    runner->loaded = test_case ? *test_case : own;
    runner->loaded_own = !test_case;

    kw_status status = write_load_order(runner, &order, err);
    if (status == KW_OK)
        status = send_load_order(runner, &order, fits, err);
    json_decref(order.workload.generator);
    json_decref(order.workload.comparisons);
    return status;
}

/* Gives an order that needs a workload. *answer is never KW_ANSWER_DISTURBED. */
static kw_status ask(kw_runner *runner, const kw_test_case *test_case, const kw_order *order, const kw_chore *meanwhile,
                     kw_answer *answer, kw_reply *reply, kw_error *err)
{
    kw_session *session = runner->session;

    for (int attempt = 1;; attempt++) {
        KW_TRY(kw_runner_load(runner, test_case, NULL, err));
        *answer = kw_session_ask(session, order, session->options.trial_seconds, meanwhile, reply);
        if (!session->worker.pid || reply->spoilt)
            session->loaded = NULL;
        if (*answer != KW_ANSWER_DISTURBED)
            return KW_OK;
        KW_TRY(kw_session_allow_retry(session, attempt, &reply->error, err));
    }
}

static kw_timing_order timing_of(const kw_runner *runner, int samples, double cutoff_ns)
{
    return (kw_timing_order){samples, cutoff_ns, runner->job->cold, runner->run.bytes};
}

static kw_outcome outcome_of_failure(kw_answer answer, kw_status status)
{
    if (answer != KW_ANSWER_REFUSED)
        return answer == KW_ANSWER_LATE ? KW_OUTCOME_TIMEOUT : KW_OUTCOME_CRASHED;
    /* A plan that does not match its code is the script's mistake. Anything else is a limit of this GPU or shape. */
    return status == KW_ERROR_SCRIPT ? KW_OUTCOME_COMPILE_ERROR : KW_OUTCOME_DECLINED;
}

/* A variant that fails only now and then must not win a search by luck. A sweep may run whatever it is asked to. */
static kw_status consult_refutations(kw_runner *runner, kw_trial *trial, kw_error *err)
{
    const kw_run *run = &runner->run;

    if (!run->purpose || strcmp(run->purpose, "tune") != 0)
        return KW_OK;
    const kw_hash code = kw_cubin_code_hash(&trial->cubin);
    const kw_suspect suspect = {&run->key, run->device, trial->variant, code.hex, .is_judged_here = true, run->checks};
    KW_TRY(kw_refutations_find(runner->session->store, &suspect, &trial->outcome, &trial->message, err));
    trial->was_known_to_fail = trial->outcome != KW_OUTCOME_OK;
    return KW_OK;
}

static kw_status refuse_reference(const kw_runner *runner, const char *fault, kw_error *err)
{
    kw_text shape = {0};

    kw_shape_append(&shape, runner->job->problem.script->signature, &runner->loaded.shape, KW_FORM_SHAPE);
    kw_error_set(err, KW_ERROR_CUDA,
                 "at %s the reference gives NaN, which no variant can match; mend it or its inputs: %.*s",
                 kw_text_string(&shape), (int)strlen(fault) - 1, fault);
    kw_text_free(&shape);
    return KW_ERROR_CUDA;
}

kw_status kw_runner_visit(kw_runner *runner, kw_trial *trial, kw_visit visit, kw_reply *reply, kw_error *err)
{
    const kw_order order = {
        .kind = KW_ORDER_TRIAL,
        .cubin = {trial->cubin.code.data, trial->cubin.code.size},
        .plan = trial->cubin.plan,
        .check = visit.check,
        .timing = timing_of(runner, visit.samples, visit.cutoff_ns),
    };
    kw_answer answer;

    if (visit.check && !visit.test_case)
        KW_TRY(consult_refutations(runner, trial, err));
    if (trial->was_known_to_fail) {
        *reply = (kw_reply){0};
        return KW_OK;
    }
    KW_TRY(ask(runner, visit.test_case, &order, &visit.meanwhile, &answer, reply, err));
    if (answer != KW_ANSWER_OK) {
        trial->outcome = outcome_of_failure(answer, reply->error.status);
        kw_problem_blame(&runner->job->problem, trial->variant, reply->error.message, &trial->message);
    } else if (reply->is_hopeless && runner->run.purpose) { /* a record would refute the variant at every key */
        return refuse_reference(runner, reply->fault, err);
    } else if (*reply->fault) {
        trial->outcome = KW_OUTCOME_WRONG;
        kw_text_printf(&trial->message, "%.*s", (int)strcspn(reply->fault, "\n"), reply->fault);
    }
    return KW_OK;
}

kw_status kw_runner_record(kw_runner *runner, const char *stage, const kw_trial *trial, kw_error *err)
{
    const char *outcome = kw_outcome_names[trial->outcome];
    bool is_incumbent = trial->outcome >= KW_OUTCOME_WRONG && json_equal(trial->variant, runner->incumbent);

    KW_TRY(kw_run_add_trial(runner->session->store, &runner->run, stage, trial, err));
    if (is_incumbent)
        runner->incumbent = NULL;
    int dropped = runner->run.dropped_winners;
    if (dropped == 1 && is_incumbent)
        kw_session_tell(runner->session, KW_NEWS_WARNING, "the stored winner failed (%s), and is removed", outcome);
    else if (dropped > 0)
        kw_session_tell(runner->session, KW_NEWS_WARNING,
                        "a variant failed (%s), so %d stored winner%s with its code %s removed; tune %s again", outcome,
                        dropped, dropped == 1 ? "" : "s", dropped == 1 ? "is" : "are",
                        dropped == 1 ? "its key" : "their keys");
    return KW_OK;
}

kw_status kw_runner_record_if_failed(kw_runner *runner, const kw_trial *trial, kw_error *err)
{
    return trial->outcome == KW_OUTCOME_OK ? KW_OK : kw_runner_record(runner, "final", trial, err);
}

/* For an order on the job's own workload that no variant can be blamed for. */
static kw_status demand(kw_runner *runner, const kw_order *order, const char *doing, kw_reply *reply, kw_error *err)
{
    kw_answer answer;

    KW_TRY(ask(runner, NULL, order, NULL, &answer, reply, err));
    if (answer != KW_ANSWER_OK)
        return kw_fail(err, reply->error.status, "cannot %s: %s", doing, reply->error.message);
    return KW_OK;
}

kw_status kw_runner_time_floor(kw_runner *runner, kw_floor which, int count, kw_samples *samples, kw_error *err)
{
    const kw_problem *problem = &runner->job->problem;
    kw_order order = {.kind = KW_ORDER_TIME_EMPTY, .timing = timing_of(runner, count, 0)};
    kw_reply reply;

    if (which == KW_FLOOR_PROBE)
        order.kind = problem->script->description.has_probe ? KW_ORDER_TRIAL : KW_ORDER_TIME_READING;
    if (order.kind == KW_ORDER_TRIAL) {
        KW_TRY(kw_linkage_check_probe(&runner->support, err));
        KW_TRY(kw_problem_support_plan(problem, "probe", &order.plan, err));
        kw_plan_adopt_linkage(order.plan, runner->support.plan);
    }
    kw_status status = demand(runner, &order, "time the probe", &reply, err);
    if (status == KW_OK)
        kw_samples_add_all(samples, &reply.samples);
    json_decref(order.plan);
    return status;
}

kw_status kw_runner_read_input(kw_runner *runner, const char *name, kw_array *out, kw_error *err)
{
    const kw_problem *problem = &runner->job->problem;
    kw_order order = {.kind = KW_ORDER_READ};
    kw_reply reply;
    int64_t elements;

    *out = (kw_array){0};
    KW_TRY(kw_job_find_steering(runner->job, name, &order.argument, err));
    const kw_argument *arg = &problem->script->signature->args[order.argument];
    KW_TRY(kw_argument_extents(arg, problem->shape.values, out->extents, &elements, err));
    KW_TRY(demand(runner, &order, "read the input", &reply, err));
    out->rank = arg->rank;
    out->count = (size_t)elements;
    out->values = reply.values.data;
    return KW_OK;
}
