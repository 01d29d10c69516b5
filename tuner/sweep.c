#include "tuner/sweep.h"

#include "generator/nearest.h"

#include <math.h>
#include <stdlib.h>

kw_status kw_sweep_multiply(json_t **changes, const char *name, const json_t *values, kw_error *err)
{
    json_t *change, *value;
    size_t i, j;

    if (json_object_get(json_array_get(*changes, 0), name))
        return kw_fail(err, KW_ERROR_INPUT, "\"%s\" is given twice in the parameters", name);
    if (json_array_size(*changes) * json_array_size(values) >= KW_MAX_FINALISTS)
        return kw_fail(err, KW_ERROR_INPUT, "a sweep has fewer than %d points; vary less at once", KW_MAX_FINALISTS);
    json_t *product = json_array();
    json_array_foreach (*changes, i, change) {
        json_array_foreach (values, j, value) {
            json_t *longer = json_copy(change);
            json_object_set(longer, name, value);
            json_array_append_new(product, longer);
        }
    }
    json_decref(*changes);
    *changes = product;
    return product ? KW_OK : kw_fail_memory(err);
}

/* Finds the point's variant among `variants`, or adds it. */
static kw_status place(const kw_problem *problem, const json_t *base, json_t *variants, kw_sweep_point *point,
                       kw_error *err)
{
    json_t *variant;
    kw_error why;

    kw_status status = kw_problem_nearest(problem, base, point->set, &variant, &why);
    if (status == KW_ERROR_INPUT) /* nothing near applies, so its trial will say why */
        variant = kw_space_complete(problem->script->space, point->set, base);
    else if (status != KW_OK)
        return kw_fail(err, status, "%s", why.message);
    while (point->trial < json_array_size(variants) && !json_equal(json_array_get(variants, point->trial), variant))
        point->trial++;
    if (point->trial == json_array_size(variants))
        json_array_append(variants, variant);
    json_decref(variant);
    return point->trial < json_array_size(variants) ? KW_OK : kw_fail_memory(err);
}

static void compare(const kw_space *space, const kw_trial *base, const kw_trial *trial, kw_sweep_point *point)
{
    point->also_changed = json_object();
    KW_FOR_EACH_PARAMETER (parameter, space) {
        json_t *value = kw_variant_get(trial->variant, parameter);
        if (!kw_variant_get(point->set, parameter) && !json_equal(value, kw_variant_get(base->variant, parameter)))
            kw_variant_set(point->also_changed, parameter, value);
    }
    point->is_compared = base->outcome == KW_OUTCOME_OK && trial->outcome == KW_OUTCOME_OK;
    if (!point->is_compared)
        return;
    point->ratio = trial->median_ns / base->median_ns;
    point->is_beyond_noise = fabs(trial->median_ns - base->median_ns) > kw_trial_margin_ns(base, trial);
}

static kw_status measure(kw_runner *runner, const json_t *variants, bool thorough, kw_sweep *sweep, kw_error *err)
{
    kw_session_tell(runner->session, KW_NEWS_PROGRESS, "checking and timing %zu variants", json_array_size(variants));
    KW_TRY(kw_finals_run(runner, variants, thorough, &sweep->trials, err));
    sweep->bytes = runner->run.bytes;
    for (kw_sweep_point *point = sweep->points; point < sweep->points + sweep->point_count; point++)
        compare(runner->job->problem.script->space, sweep->trials.items, &sweep->trials.items[point->trial], point);
    return kw_run_finish(runner->session->store, &runner->run, NULL, err);
}

kw_status kw_sweep_run(kw_session *session, const kw_job *job, json_t *base, const json_t *changes, bool thorough,
                       kw_sweep *out, kw_error *err)
{
    kw_status status = KW_OK;
    kw_runner runner = {0};

    *out = (kw_sweep){.points = calloc(json_array_size(changes) + 1, sizeof *out->points)};
    if (!out->points)
        return kw_fail_memory(err);
    json_t *variants = json_pack("[O]", base);
    for (; status == KW_OK && out->point_count < json_array_size(changes); out->point_count++) {
        kw_sweep_point *point = &out->points[out->point_count];
        point->set = json_array_get(changes, out->point_count);
        status = place(&job->problem, base, variants, point, err);
    }
    if (status == KW_OK)
        status = kw_runner_open(session, job, "sweep", json_pack("{s:s}", "release", KW_VERSION), &runner, err);
    if (status == KW_OK)
        status = measure(&runner, variants, thorough, out, err);
    kw_runner_close(&runner);
    json_decref(variants);
    return status;
}

void kw_sweep_free(kw_sweep *sweep)
{
    for (size_t i = 0; i < sweep->point_count; i++)
        json_decref(sweep->points[i].also_changed);
    free(sweep->points);
    kw_finals_free(&sweep->trials);
    *sweep = (kw_sweep){0};
}

static json_t *trial_to_json(const kw_trial *trial, double bytes)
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

static json_t *point_to_json(const kw_sweep *sweep, const kw_sweep_point *point)
{
    json_t *json = trial_to_json(&sweep->trials.items[point->trial], sweep->bytes);

    json_object_update_new(json, json_pack("{s:O, s:O}", "set", point->set, "also_changed", point->also_changed));
    if (point->is_compared)
        json_object_update_new(json,
                               json_pack("{s:f, s:b}", "ratio", point->ratio, "beyond_noise", point->is_beyond_noise));
    return json;
}

json_t *kw_sweep_to_json(const kw_session *session, const kw_job *job, const kw_sweep *sweep)
{
    json_t *json = kw_job_to_json(session, job);
    json_t *points = json_array();

    for (size_t i = 0; i < sweep->point_count; i++)
        json_array_append_new(points, point_to_json(sweep, &sweep->points[i]));
    json_object_set_new(json, "base", trial_to_json(sweep->trials.items, sweep->bytes));
    json_object_set_new(json, "points", points);
    return json;
}
