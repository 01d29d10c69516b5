#include "tuner/trials/finals.h"

#include "core/clock.h"
#include "core/plan.h"
#include "runtime/choose.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROUNDS = 7,
    FEWEST_ROUNDS = 3,
    SAMPLES_A_ROUND = 3
};

#define LEAST_MARGIN 0.01

void kw_finals_free(kw_finals *finals)
{
    for (size_t i = 0; i < finals->count; i++)
        kw_trial_free(&finals->trials[i]);
    free(finals->trials);
    *finals = (kw_finals){0};
}

double kw_trial_margin_ns(const kw_trial *a, const kw_trial *b)
{
    return fmax(a->spread_ns + b->spread_ns, LEAST_MARGIN * fmax(a->median_ns, b->median_ns));
}

void kw_timing_describe(json_t *object, double median_ns, double spread_ns, double bytes)
{
    json_object_update_new(object, json_pack("{s:f, s:f, s:f}", "median_us", median_ns / 1e3, "spread_us",
                                             spread_ns / 1e3, "gb_per_s", bytes / fmax(median_ns, 1)));
}

json_t *kw_trial_to_json(const kw_trial *trial, double bytes)
{
    json_t *json = json_pack("{s:O, s:s}", "variant", trial->variant, "outcome", kw_outcome_names[trial->outcome]);

    if (trial->outcome == KW_OUTCOME_OK) {
        kw_timing_describe(json, trial->median_ns, trial->spread_ns, bytes);
        json_object_set(json, "resources", trial->cubin.resources);
    } else {
        json_object_set_new(json, "message", kw_json_text(kw_text_string(&trial->message)));
    }
    return json;
}

/* At once, so that a variant which fails only now and then gets no second chance from a run that resumes. */
static kw_status record_if_failed(kw_runner *runner, const kw_trial *trial, kw_error *err)
{
    return trial->outcome == KW_OUTCOME_OK ? KW_OK : kw_runner_record(runner, "final", trial, err);
}

static bool is_in_key(const kw_problem *problem, const kw_shape *shape)
{
    const kw_signature *signature = problem->script->signature;
    kw_shape own = kw_shape_largest(signature, &problem->shape), other = kw_shape_largest(signature, shape);

    return kw_shape_distance(signature, &own, &other) == 0;
}

/* Whether resolution could ever lend this variant to another key's shape. */
static bool could_be_lent(const kw_runner *runner, const kw_trial *trial, const kw_shape *shape)
{
    kw_plan *plan;

    bool fits = kw_plan_parse(trial->cubin.plan, runner->job->problem.script->signature, &plan, NULL) == KW_OK &&
                kw_plan_fits(plan, shape->values, KW_BORROWED_WORKSPACE_BYTES, NULL) == KW_OK;
    kw_plan_free(plan);
    return fits;
}

/* Only such a test case has an excuse for not loading, since the job's own workload did. */
static bool is_larger(const kw_problem *problem, const kw_test_case *test_case)
{
    for (int i = 0; i < problem->script->signature->dim_count; i++)
        if (test_case->shape.values[i] > problem->shape.values[i])
            return true;
    return test_case->padded;
}

static void name_test_case(const kw_runner *runner, const kw_test_case *test_case, kw_text *name)
{
    kw_shape_append(name, runner->job->problem.script->signature, &test_case->shape, KW_FORM_SHAPE);
    kw_text_printf(name, "%s%s%s", test_case->hostile ? ", on the hostile input " : "",
                   test_case->hostile ? test_case->generator : "", test_case->padded ? ", with padded strides" : "");
}

static kw_status load_test_case(kw_runner *runner, const kw_test_case *test_case, const char *name, bool *fits,
                                kw_error *err)
{
    kw_error why;

    kw_status status =
        kw_runner_load(runner, test_case, test_case && is_larger(&runner->job->problem, test_case) ? fits : NULL, &why);
    if (status != KW_OK)
        return test_case ? kw_fail(err, status, "%s (at %s)", why.message, name)
                         : kw_fail(err, status, "%s", why.message);
    if (!*fits) {
        kw_session_tell(runner->session, KW_NEWS_WARNING, "one check was left out as too large (at %s)", name);
        json_array_append_new(runner->unchecked, kw_json_text(name));
    }
    return KW_OK;
}

static kw_status check_each(kw_runner *runner, const kw_test_case *test_case, const char *name, kw_finals *finals,
                            kw_error *err)
{
    bool outside = test_case && !is_in_key(&runner->job->problem, &test_case->shape), loaded = false, fits = true;

    for (kw_trial *trial = finals->trials; trial < finals->trials + finals->count; trial++) {
        if (trial->outcome != KW_OUTCOME_OK || (outside && !could_be_lent(runner, trial, &test_case->shape)))
            continue;
        if (!loaded)
            KW_TRY(load_test_case(runner, test_case, name, &fits, err));
        if (!fits)
            break;
        kw_runner_visit(runner, trial, (kw_visit){.check = true}, NULL, &loaded);
        /* A launch that is refused is never silently wrong, but a winner must serve the whole of its own key. */
        if (outside && trial->outcome == KW_OUTCOME_DECLINED) {
            trial->outcome = KW_OUTCOME_OK;
            kw_text_free(&trial->message);
        } else if (test_case && trial->outcome != KW_OUTCOME_OK) {
            kw_text_printf(&trial->message, " (at %s)", name);
        }
        KW_TRY(record_if_failed(runner, trial, err));
    }
    return KW_OK;
}

static kw_status check_in(kw_runner *runner, const kw_test_case *test_case, kw_finals *finals, kw_error *err)
{
    kw_text name = {0};

    if (test_case)
        name_test_case(runner, test_case, &name);
    kw_status status = check_each(runner, test_case, kw_text_string(&name), finals, err);
    kw_text_free(&name);
    return status;
}

static bool has_strides(const kw_signature *signature)
{
    return signature->symbols.count > signature->dim_count + 1;
}

/* A bucket's two edges, and values on either side that are no round number; for a free dimension, one other value. */
static kw_status check_along(kw_runner *runner, int position, kw_test_case test_case, kw_finals *finals, kw_error *err)
{
    const kw_dim *dim = &runner->job->problem.script->signature->dims[position];
    int64_t own = test_case.shape.values[position], tried[5] = {own};
    kw_bounds bucket = kw_dim_bucket(dim, own);
    int64_t wanted[] = {own / 3 + 1, bucket.min, bucket.max, 2 * bucket.max + 1};
    size_t count = 1;

    if (dim->kind == KW_DIM_BUCKET)
        wanted[0] = bucket.min / 3;
    for (size_t i = 0; i < (dim->kind == KW_DIM_BUCKET ? KW_COUNT(wanted) : 1); i++) {
        int64_t value = (int64_t)fmin(fmax(fmax((double)wanted[i], (double)dim->min), 1), (double)dim->max);
        bool is_new = true;
        for (size_t j = 0; j < count; j++)
            is_new = is_new && tried[j] != value;
        tried[count++] = test_case.shape.values[position] = value;
        if (is_new)
            KW_TRY(check_in(runner, &test_case, finals, err));
    }
    return KW_OK;
}

static kw_status check_thoroughly(kw_runner *runner, kw_finals *finals, kw_error *err)
{
    const kw_script *script = runner->job->problem.script;
    kw_test_case test_case = {.shape = runner->job->problem.shape};
    const kw_generators *hostile = &script->description.hostile;

    KW_TRY(kw_job_generator(runner->job, &test_case.generator, err));
    for (int dim = 0; dim < script->signature->dim_count; dim++)
        if (kw_dim_is_run_time(&script->signature->dims[dim]))
            KW_TRY(check_along(runner, dim, test_case, finals, err));
    test_case.padded = true;
    if (has_strides(script->signature))
        KW_TRY(check_in(runner, &test_case, finals, err));
    for (int i = 0; i < hostile->count; i++)
        KW_TRY(check_in(runner, &(kw_test_case){test_case.shape, hostile->names[i], true, false}, finals, err));
    return KW_OK;
}

static kw_status time_in_turn(kw_runner *runner, kw_finals *finals, json_t *samples, kw_error *err)
{
    for (int round = 0; round < ROUNDS && (round < FEWEST_ROUNDS || kw_clock_seconds() < runner->deadline); round++) {
        for (size_t turn = 0; turn < finals->count; turn++) {
            size_t i = round % 2 ? finals->count - 1 - turn : turn; /* nobody always goes first */
            json_t *reply;
            if (finals->trials[i].outcome != KW_OUTCOME_OK)
                continue;
            KW_TRY(kw_runner_load(runner, NULL, NULL, err));
            kw_runner_visit(runner, &finals->trials[i], (kw_visit){.samples = SAMPLES_A_ROUND}, &reply, NULL);
            json_array_extend(json_array_get(samples, i), json_object_get(reply, "samples"));
            json_decref(reply);
            KW_TRY(record_if_failed(runner, &finals->trials[i], err));
        }
    }
    return KW_OK;
}

static kw_status run(kw_runner *runner, const json_t *variants, bool thorough, kw_finals *finals, json_t *samples,
                     kw_error *err)
{
    json_t *variant;
    size_t i;

    json_array_foreach (variants, i, variant)
        KW_TRY(kw_runner_submit(runner, variant, err));
    while (finals->count < json_array_size(variants)) {
        kw_runner_take(runner, &finals->trials[finals->count++]);
        json_array_append_new(samples, json_array());
        KW_TRY(record_if_failed(runner, &finals->trials[finals->count - 1], err));
    }
    KW_TRY(check_in(runner, NULL, finals, err));
    if (thorough)
        KW_TRY(check_thoroughly(runner, finals, err));
    KW_TRY(time_in_turn(runner, finals, samples, err));
    for (i = 0; i < finals->count; i++) {
        kw_trial *trial = &finals->trials[i];
        kw_samples_summarize(json_array_get(samples, i), &trial->median_ns, &trial->spread_ns);
        if (trial->outcome == KW_OUTCOME_OK)
            KW_TRY(kw_runner_record(runner, "final", trial, err));
    }
    return KW_OK;
}

kw_status kw_finals_run(kw_runner *runner, const json_t *variants, bool thorough, kw_finals *out, kw_error *err)
{
    *out = (kw_finals){0};
    if (json_array_size(variants) > KW_MAX_FINALISTS)
        return kw_fail(err, KW_ERROR_INPUT, "at most %d variants can be compared at once", KW_MAX_FINALISTS);
    if (!(out->trials = calloc(json_array_size(variants) + 1, sizeof *out->trials)))
        return kw_fail_memory(err);
    json_t *samples = json_array();
    kw_status status = run(runner, variants, thorough, out, samples, err);
    json_decref(samples);
    return status;
}
