#include "tuner/sweep.h"

#include "generator/nearest.h"
#include "tuner/trials/finals.h"

#include <math.h>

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

/* Adds the change's variant to `variants` unless it is there, and its position to `positions`. */
static kw_status place(const kw_problem *problem, const json_t *base, const json_t *change, json_t *variants,
                       json_t *positions, kw_error *err)
{
    json_t *variant;
    size_t position = 0;
    kw_error why;

    kw_status status = kw_problem_nearest(problem, base, change, &variant, &why);
    if (status == KW_ERROR_INPUT) /* nothing near applies, so its trial will say why */
        variant = kw_space_complete(problem->script->space, change, base);
    else if (status != KW_OK)
        return kw_fail(err, status, "%s", why.message);
    while (position < json_array_size(variants) && !json_equal(json_array_get(variants, position), variant))
        position++;
    if (position == json_array_size(variants))
        json_array_append(variants, variant);
    json_decref(variant);
    return json_array_append_new(positions, json_integer((json_int_t)position)) == 0 ? KW_OK : kw_fail_memory(err);
}

static json_t *describe_point(const kw_trial *base, const kw_trial *trial, const json_t *change, double bytes)
{
    json_t *point = kw_trial_to_json(trial, bytes), *also = json_object(), *value;
    const char *name;

    json_object_foreach (trial->variant, name, value)
        if (!json_object_get(change, name) && !json_equal(value, json_object_get(base->variant, name)))
            json_object_set(also, name, value);
    json_object_update_new(point, json_pack("{s:O, s:o}", "set", change, "also_changed", also));
    if (base->outcome == KW_OUTCOME_OK && trial->outcome == KW_OUTCOME_OK)
        json_object_update_new(point,
                               json_pack("{s:f, s:b}", "ratio", trial->median_ns / base->median_ns, "beyond_noise",
                                         fabs(trial->median_ns - base->median_ns) > kw_trial_margin_ns(base, trial)));
    return point;
}

static json_t *describe(const kw_runner *runner, const kw_finals *finals, const json_t *changes,
                        const json_t *positions)
{
    const kw_run *run = &runner->run;
    json_t *points = json_array(), *change;
    size_t i;

    json_array_foreach (changes, i, change)
        json_array_append_new(points, describe_point(finals->trials,
                                                     &finals->trials[json_integer_value(json_array_get(positions, i))],
                                                     change, run->bytes));
    return json_pack("{s:s, s:o, s:s, s:s, s:s, s:o, s:o}", "kernel", run->key.signature->name, "shape",
                     kw_key_text(&run->key, KW_FORM_SHAPE), "device", run->device->name, "profile", run->profile,
                     "timing", run->timing, "base", kw_trial_to_json(finals->trials, run->bytes), "points", points);
}

kw_status kw_sweep(kw_session *session, const kw_job *job, json_t *base, const json_t *changes, bool thorough,
                   json_t **out, kw_error *err)
{
    json_t *variants = json_pack("[O]", base), *positions = json_array();
    kw_status status = KW_OK;
    kw_runner runner = {0};
    kw_finals finals = {0};

    *out = NULL;
    for (size_t i = 0; status == KW_OK && i < json_array_size(changes); i++)
        status = place(&job->problem, base, json_array_get(changes, i), variants, positions, err);
    if (status == KW_OK)
        status = kw_runner_open(session, job, "sweep", json_pack("{s:s}", "release", KW_VERSION), &runner, err);
    if (status == KW_OK) {
        kw_session_tell(session, KW_NEWS_PROGRESS, "checking and timing %zu variants", json_array_size(variants));
        status = kw_finals_run(&runner, variants, thorough, &finals, err);
    }
    if (status == KW_OK)
        status = kw_run_finish(session->store, &runner.run, NULL, err);
    if (status == KW_OK && !(*out = describe(&runner, &finals, changes, positions)))
        status = kw_fail_memory(err);
    kw_finals_free(&finals);
    kw_runner_close(&runner);
    json_decref(variants);
    json_decref(positions);
    return status;
}
