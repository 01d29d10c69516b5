#include "tuner/scripting/calls.h"
#include "tuner/trials/batches.h"

#include "generator/nearest.h"
#include "tuner/explain.h"
#include "tuner/formats/columns.h"
#include "tuner/inheritance.h"
#include "tuner/inspect/pattern.h"
#include "tuner/sweep.h"

#include <stdlib.h>
#include <string.h>

typedef struct call {
    kw_session *session;
    const json_t *request;
    kw_effort effort;
    kw_script *script;
    kw_job job;
    json_t *answer;
} call;

static const char *optional_string(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

/* An array is a file's name, or {extents, values}. */
static kw_status read_array(const json_t *json, kw_array *out, kw_error *err)
{
    const json_t *extents = json_object_get(json, "extents"), *values = json_object_get(json, "values"), *value;
    size_t i;

    if (json_is_string(json))
        return kw_array_read(json_string_value(json), out, err);
    *out = (kw_array){.count = json_array_size(values)};
    for (; out->rank < (int)json_array_size(extents) && out->rank < KW_ARRAY_MAX_RANK; out->rank++)
        out->extents[out->rank] = json_integer_value(json_array_get(extents, (size_t)out->rank));
    if (!(out->values = calloc(out->count + 1, sizeof *out->values)))
        return kw_fail_memory(err);
    json_array_foreach (values, i, value)
        out->values[i] = json_integer_value(value);
    return KW_OK;
}

/* Takes over the array. */
static json_t *array_to_json(kw_array *array)
{
    json_t *extents = json_array(), *values = json_array();

    for (int axis = 0; axis < array->rank; axis++)
        json_array_append_new(extents, json_integer(array->extents[axis]));
    for (size_t i = 0; i < array->count; i++)
        json_array_append_new(values, json_integer(array->values[i]));
    kw_array_free(array);
    return json_pack("{s:o, s:o}", "extents", extents, "values", values);
}

static kw_status read_effort(const json_t *request, kw_effort *effort, kw_error *err)
{
    json_int_t trials = kw_json_integer(request, "trials");

    if (json_object_get(request, "trials") && (trials < 1 || trials > KW_MAX_TRIALS))
        return kw_fail(err, KW_ERROR_INPUT, "trials must be a whole number from 1 to %d", KW_MAX_TRIALS);
    effort->max_trials = trials ? (int)trials : effort->max_trials;
    effort->force = kw_json_flag(request, "force");
    if (json_object_get(request, "seed"))
        effort->seed = (uint64_t)kw_json_integer(request, "seed");
    if (optional_string(request, "strategy"))
        KW_TRY(kw_strategy_parse(optional_string(request, "strategy"), &effort->strategy, err));
    if (optional_string(request, "budget"))
        KW_TRY(kw_duration_parse(optional_string(request, "budget"), "budget", &effort->budget_seconds, err));
    return KW_OK;
}

static kw_status open_job(call *c, kw_error *err)
{
    const char *name;
    json_t *value;

    KW_TRY(read_effort(c->request, &c->effort, err));
    KW_TRY(kw_job_init(c->session, c->script, kw_json_string(c->request, "shape"),
                       optional_string(c->request, "profile"), optional_string(c->request, "timing"), &c->job, err));
    json_object_foreach (json_object_get(c->request, "inputs"), name, value) {
        kw_array array;
        KW_TRY(read_array(value, &array, err));
        KW_TRY(kw_batches_add(&c->job, name, &array, err));
    }
    return kw_batches_settle(c->session, &c->job, err);
}

static kw_status read_settings(const call *c, const json_t *object, json_t *settings, kw_error *err)
{
    return kw_space_read_settings(c->script->space, object, settings, err);
}

/* The request's variant, completed from the default; or with none, the winner. */
static kw_status choose_variant(call *c, json_t **out, kw_error *err)
{
    const json_t *wanted = json_object_get(c->request, "variant");

    if (!wanted)
        return kw_tune_need_winner(c->session, &c->job, &c->effort, out, err);
    json_t *settings = json_object();
    kw_status status = read_settings(c, wanted, settings, err);
    if (status == KW_OK && (status = kw_problem_nearest(&c->job.problem, NULL, settings, out, err)) == KW_ERROR_INPUT) {
        *out = kw_space_complete(c->script->space, settings, NULL); /* its trial will say why it declines */
        status = KW_OK;
    }
    json_decref(settings);
    return status;
}

static kw_status sweep(call *c, kw_error *err)
{
    const json_t *asked = json_object_get(c->request, "changes");
    json_t *changes = json_array(), *base = NULL;
    kw_status status = KW_OK;
    kw_sweep result = {0};

    for (size_t i = 0; status == KW_OK && i < json_array_size(asked); i++) {
        json_array_append_new(changes, json_object());
        status = read_settings(c, json_array_get(asked, i), json_array_get(changes, i), err);
    }
    if (status == KW_OK && (status = choose_variant(c, &base, err)) == KW_OK)
        status = kw_sweep_run(c->session, &c->job, base, changes, kw_json_flag(c->request, "thorough"), &result, err);
    if (status == KW_OK)
        c->answer = kw_sweep_to_json(c->session, &c->job, &result);
    kw_sweep_free(&result);
    json_decref(base);
    json_decref(changes);
    return status;
}

static kw_status explain(call *c, kw_error *err)
{
    kw_explanation result = {0};
    json_t *variant = NULL;

    kw_status status = choose_variant(c, &variant, err);
    if (status == KW_OK)
        status = kw_explain(c->session, &c->job, variant, &result, err);
    if (status == KW_OK)
        c->answer = kw_explanation_to_json(c->session, &c->job, &result);
    kw_explanation_free(&result);
    json_decref(variant);
    return status;
}

/* Takes over `tuning`, and passes `status` on. */
static kw_status answer_tuning(call *c, kw_status status, kw_tuning *tuning)
{
    if (status == KW_OK && tuning->winner.variant)
        c->answer = kw_tuning_to_json(c->session, &c->job, tuning);
    kw_tuning_free(tuning);
    return status;
}

static kw_status tune(call *c, kw_error *err)
{
    kw_tuning result;
    return answer_tuning(c, kw_tune(c->session, &c->job, &c->effort, &result, err), &result);
}

static kw_status winner(call *c, kw_error *err)
{
    kw_tuning result;
    return answer_tuning(c, kw_stored_winner_read(c->session, &c->job, &result, err), &result);
}

static kw_status input(call *c, kw_error *err)
{
    kw_runner runner;
    kw_array array;

    kw_status status = kw_runner_open(c->session, &c->job, NULL, NULL, &runner, err);
    if (status == KW_OK &&
        (status = kw_runner_read_input(&runner, kw_json_string(c->request, "name"), &array, err)) == KW_OK)
        c->answer = array_to_json(&array);
    kw_runner_close(&runner);
    return status;
}

static kw_status describe(call *c, kw_error *err)
{
    return (c->answer = kw_script_describe(c->script)) ? KW_OK : kw_fail_memory(err);
}

static kw_status read_file(call *c, kw_error *err)
{
    kw_array array;

    KW_TRY(read_array(json_object_get(c->request, "array"), &array, err));
    c->answer = array_to_json(&array);
    return KW_OK;
}

static kw_status inspect(call *c, kw_error *err)
{
    kw_array array;

    KW_TRY(read_array(json_object_get(c->request, "array"), &array, err));
    kw_status status = kw_pattern_describe(&array, KW_PATTERN_PAGE_SIZE, &c->answer, err);
    kw_array_free(&array);
    KW_TRY(status);
    return kw_script_advise(c->script, c->answer, err);
}

static kw_status query(call *c, kw_error *err)
{
    return kw_store_query(c->session->store, kw_json_string(c->request, "sql"),
                          json_incref(json_object_get(c->request, "params")), &c->answer, err);
}

static kw_status format_table(call *c, kw_error *err)
{
    kw_text text = {0};

    kw_columns_format(json_object_get(c->request, "table"), &text);
    c->answer = kw_json_text(kw_text_string(&text));
    kw_status status = kw_text_status(&text, err);
    kw_text_free(&text);
    return status;
}

kw_status kw_sweep_script_call(kw_session *session, const kw_sweep_script *script, const char *name,
                               const json_t *request, json_t **answer, kw_error *err)
{
    static const struct {
        const char *name;
        kw_status (*run)(call *, kw_error *);
        bool needs_script, needs_job;
    } calls[] = {
        {"tune", tune, true, true},        {"winner", winner, true, true},
        {"sweep", sweep, true, true},      {"explain", explain, true, true},
        {"input", input, true, true},      {"describe", describe, true, false},
        {"read", read_file, false, false}, {"inspect", inspect, true, false},
        {"query", query, false, false},    {"format_table", format_table, false, false},
    };
    const char *kernel = optional_string(request, "kernel");
    call c = {.session = session, .request = request, .effort = script->effort};
    size_t i = 0;

    while (i < KW_COUNT(calls) && strcmp(name, calls[i].name) != 0)
        i++;
    if (i == KW_COUNT(calls))
        return kw_fail(err, KW_ERROR_INPUT, "the tuner has no call \"%s\"", name);
    kw_status status =
        calls[i].needs_script ? kw_script_open(kernel ? kernel : script->default_kernel, &c.script, err) : KW_OK;
    if (status == KW_OK && calls[i].needs_job)
        status = open_job(&c, err);
    if (status == KW_OK && calls[i].needs_job)
        status = kw_inheritance_take(session, c.script, err);
    if (status == KW_OK)
        status = calls[i].run(&c, err);
    *answer = c.answer;
    kw_job_free(&c.job);
    kw_script_close(c.script);
    return status;
}
