#include "tuner/race.h"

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

void kw_race_free(kw_race *race)
{
    for (size_t i = 0; i < race->count; i++)
        kw_trial_free(&race->trials[i]);
    free(race->trials);
    *race = (kw_race){0};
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
static kw_status record_if_failed(kw_bench *bench, const kw_trial *trial, kw_error *err)
{
    return trial->outcome == KW_OUTCOME_OK ? KW_OK : kw_bench_record(bench, "final", trial, err);
}

static bool is_in_key(const kw_problem *problem, const kw_shape *shape)
{
    const kw_signature *signature = problem->script->signature;
    kw_shape own = kw_shape_largest(signature, &problem->shape), other = kw_shape_largest(signature, shape);

    return kw_shape_distance(signature, &own, &other) == 0;
}

/* Whether resolution could ever lend this variant to another key's shape. */
static bool could_be_lent(const kw_bench *bench, const kw_trial *trial, const kw_shape *shape)
{
    kw_plan *plan;

    bool fits = kw_plan_parse(trial->cubin.plan, bench->job->problem.script->signature, &plan, NULL) == KW_OK &&
                kw_plan_fits(plan, shape->values, KW_BORROWED_WORKSPACE_BYTES, NULL) == KW_OK;
    kw_plan_free(plan);
    return fits;
}

/* Only such a scene has an excuse for not loading, since the job's own workload did. */
static bool is_larger(const kw_problem *problem, const kw_scene *scene)
{
    for (int i = 0; i < problem->script->signature->dim_count; i++)
        if (scene->shape.values[i] > problem->shape.values[i])
            return true;
    return scene->padded;
}

static void name_scene(const kw_bench *bench, const kw_scene *scene, kw_text *name)
{
    kw_shape_append(name, bench->job->problem.script->signature, &scene->shape, KW_FORM_SHAPE);
    kw_text_printf(name, "%s%s%s", scene->hostile ? ", on the hostile input " : "",
                   scene->hostile ? scene->generator : "", scene->padded ? ", with padded strides" : "");
}

static kw_status load_scene(kw_bench *bench, const kw_scene *scene, const char *name, bool *fits, kw_error *err)
{
    kw_error why;

    kw_status status = kw_bench_load(bench, scene, scene && is_larger(&bench->job->problem, scene) ? fits : NULL, &why);
    if (status != KW_OK)
        return scene ? kw_fail(err, status, "%s (at %s)", why.message, name) : kw_fail(err, status, "%s", why.message);
    if (!*fits) {
        kw_lab_tell(bench->lab, KW_NEWS_WARNING, "one check was left out as too large (at %s)", name);
        json_array_append_new(bench->unchecked, kw_json_text(name));
    }
    return KW_OK;
}

static kw_status check_each(kw_bench *bench, const kw_scene *scene, const char *name, kw_race *race, kw_error *err)
{
    bool outside = scene && !is_in_key(&bench->job->problem, &scene->shape), loaded = false, fits = true;

    for (kw_trial *trial = race->trials; trial < race->trials + race->count; trial++) {
        if (trial->outcome != KW_OUTCOME_OK || (outside && !could_be_lent(bench, trial, &scene->shape)))
            continue;
        if (!loaded)
            KW_TRY(load_scene(bench, scene, name, &fits, err));
        if (!fits)
            break;
        kw_bench_visit(bench, trial, (kw_visit){.check = true}, NULL, &loaded);
        /* A launch that is refused is never silently wrong, but a winner must serve the whole of its own key. */
        if (outside && trial->outcome == KW_OUTCOME_DECLINED) {
            trial->outcome = KW_OUTCOME_OK;
            kw_text_free(&trial->message);
        } else if (scene && trial->outcome != KW_OUTCOME_OK) {
            kw_text_printf(&trial->message, " (at %s)", name);
        }
        KW_TRY(record_if_failed(bench, trial, err));
    }
    return KW_OK;
}

static kw_status check_in(kw_bench *bench, const kw_scene *scene, kw_race *race, kw_error *err)
{
    kw_text name = {0};

    if (scene)
        name_scene(bench, scene, &name);
    kw_status status = check_each(bench, scene, kw_text_string(&name), race, err);
    kw_text_free(&name);
    return status;
}

static bool has_strides(const kw_signature *signature)
{
    return signature->symbols.count > signature->dim_count + 1;
}

/* A bucket's two edges, and values on either side that are no round number; for a free dimension, one other value. */
static kw_status check_along(kw_bench *bench, int position, kw_scene scene, kw_race *race, kw_error *err)
{
    const kw_dim *dim = &bench->job->problem.script->signature->dims[position];
    int64_t own = scene.shape.values[position], tried[5] = {own};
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
        tried[count++] = scene.shape.values[position] = value;
        if (is_new)
            KW_TRY(check_in(bench, &scene, race, err));
    }
    return KW_OK;
}

static kw_status check_thoroughly(kw_bench *bench, kw_race *race, kw_error *err)
{
    const kw_script *script = bench->job->problem.script;
    kw_scene scene = {.shape = bench->job->problem.shape};
    const json_t *name;
    size_t i;

    KW_TRY(kw_job_generator(bench->job, &scene.generator, err));
    for (int dim = 0; dim < script->signature->dim_count; dim++)
        if (kw_dim_is_run_time(&script->signature->dims[dim]))
            KW_TRY(check_along(bench, dim, scene, race, err));
    scene.padded = true;
    if (has_strides(script->signature))
        KW_TRY(check_in(bench, &scene, race, err));
    json_array_foreach (json_object_get(script->description, "hostile"), i, name)
        KW_TRY(check_in(bench, &(kw_scene){scene.shape, json_string_value(name), true, false}, race, err));
    return KW_OK;
}

static kw_status time_in_turn(kw_bench *bench, kw_race *race, json_t *samples, kw_error *err)
{
    for (int round = 0; round < ROUNDS && (round < FEWEST_ROUNDS || kw_clock_seconds() < bench->deadline); round++) {
        for (size_t turn = 0; turn < race->count; turn++) {
            size_t i = round % 2 ? race->count - 1 - turn : turn; /* nobody always goes first */
            json_t *reply;
            if (race->trials[i].outcome != KW_OUTCOME_OK)
                continue;
            KW_TRY(kw_bench_load(bench, NULL, NULL, err));
            kw_bench_visit(bench, &race->trials[i], (kw_visit){.samples = SAMPLES_A_ROUND}, &reply, NULL);
            json_array_extend(json_array_get(samples, i), json_object_get(reply, "samples"));
            json_decref(reply);
            KW_TRY(record_if_failed(bench, &race->trials[i], err));
        }
    }
    return KW_OK;
}

static kw_status run(kw_bench *bench, const json_t *variants, bool thorough, kw_race *race, json_t *samples,
                     kw_error *err)
{
    json_t *variant;
    size_t i;

    json_array_foreach (variants, i, variant)
        KW_TRY(kw_bench_submit(bench, variant, err));
    while (race->count < json_array_size(variants)) {
        kw_bench_take(bench, &race->trials[race->count++]);
        json_array_append_new(samples, json_array());
        KW_TRY(record_if_failed(bench, &race->trials[race->count - 1], err));
    }
    KW_TRY(check_in(bench, NULL, race, err));
    if (thorough)
        KW_TRY(check_thoroughly(bench, race, err));
    KW_TRY(time_in_turn(bench, race, samples, err));
    for (i = 0; i < race->count; i++) {
        kw_trial *trial = &race->trials[i];
        kw_samples_summarize(json_array_get(samples, i), &trial->median_ns, &trial->spread_ns);
        if (trial->outcome == KW_OUTCOME_OK)
            KW_TRY(kw_bench_record(bench, "final", trial, err));
    }
    return KW_OK;
}

kw_status kw_race_run(kw_bench *bench, const json_t *variants, bool thorough, kw_race *out, kw_error *err)
{
    *out = (kw_race){0};
    if (json_array_size(variants) > KW_MAX_RACERS)
        return kw_fail(err, KW_ERROR_INPUT, "at most %d variants can be compared at once", KW_MAX_RACERS);
    if (!(out->trials = calloc(json_array_size(variants) + 1, sizeof *out->trials)))
        return kw_fail_memory(err);
    json_t *samples = json_array();
    kw_status status = run(bench, variants, thorough, out, samples, err);
    json_decref(samples);
    return status;
}
