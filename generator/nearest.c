#include "generator/nearest.h"

#include <limits.h>
#include <stdlib.h>

enum {
    MAX_LOOKS = 50000 /* under a second, however large the space */
};

typedef struct walk {
    const kw_problem *problem;
    const json_t *settings, *avoided;
    json_t *variant, *best;
    int best_steps, looks;
    kw_text reason;
} walk;

static kw_status look(walk *w, int steps, kw_error *err)
{
    w->looks++;
    if (kw_json_contains(w->avoided, w->variant))
        return KW_OK;
    KW_TRY(kw_problem_decline(w->problem, w->variant, false, &w->reason, err));
    if (w->reason.size == 0) {
        json_decref(w->best);
        w->best = json_copy(w->variant);
        w->best_steps = steps;
    }
    return KW_OK;
}

/* Looks at every way to change exactly `changes` of the parameters from `first` on. */
static kw_status change(walk *w, int first, int changes, int steps, kw_error *err)
{
    const kw_space *space = w->problem->script->space;
    kw_status status = KW_OK;

    if (changes == 0)
        return look(w, steps, err);
    for (int p = first; status == KW_OK && p + changes <= space->count && w->looks < MAX_LOOKS; p++) {
        const kw_parameter *parameter = &space->parameters[p];
        if (kw_variant_get(w->settings, parameter))
            continue;
        json_t *original = json_incref(kw_variant_get(w->variant, parameter));
        int origin = kw_parameter_position(parameter, original);
        for (int i = 0; status == KW_OK && i < parameter->value_count; i++) {
            json_t *value = kw_parameter_value(parameter, i);
            int further = steps + (parameter->is_numeric ? abs(i - origin) : 1);
            if (json_equal(value, original) || further >= w->best_steps || w->looks >= MAX_LOOKS)
                continue;
            kw_variant_set(w->variant, parameter, value);
            status = change(w, p + 1, changes - 1, further, err);
        }
        kw_variant_set(w->variant, parameter, original);
        json_decref(original);
    }
    return status;
}

static kw_status refuse(walk *w, kw_error *err)
{
    const kw_signature *signature = w->problem->script->signature;
    kw_text what = {0};

    KW_TRY(kw_problem_decline(w->problem, w->variant, false, &w->reason, err));
    kw_shape_append(&what, signature, &w->problem->shape, KW_FORM_KEY);
    if (json_object_size(w->settings) > 0) {
        kw_text_printf(&what, " with ");
        kw_json_append_pairs(&what, w->settings);
    }
    kw_error_set(err, KW_ERROR_INPUT, "%s declines %s on %s: %s", signature->name, kw_text_string(&what),
                 w->problem->target.arch, kw_text_string(&w->reason));
    kw_text_free(&what);
    return KW_ERROR_INPUT;
}

static kw_status find(const kw_problem *problem, const json_t *start, const json_t *settings, const json_t *avoided,
                      json_t **out, kw_error *err)
{
    const kw_space *space = problem->script->space;
    json_t *preferred = NULL;

    *out = NULL;
    if (!start)
        KW_TRY(kw_problem_preferred(problem, settings, &preferred, err));
    walk w = {.problem = problem, .settings = settings, .avoided = avoided, .best_steps = INT_MAX};
    w.variant = kw_space_complete(space, settings, start ? start : preferred);

    kw_status status = w.variant ? KW_OK : kw_fail_memory(err);
    for (int changes = 0; status == KW_OK && !w.best && changes <= space->count; changes++)
        status = change(&w, 0, changes, 0, err);
    if (status == KW_OK && !w.best)
        status = refuse(&w, err);
    if (status == KW_OK)
        *out = json_incref(w.best);
    json_decref(w.best);
    json_decref(w.variant);
    json_decref(preferred);
    kw_text_free(&w.reason);
    return status;
}

/* To set a parameter of one family is to ask for that family, unless another is named. */
kw_status kw_problem_nearest(const kw_problem *problem, const json_t *start, const json_t *settings, json_t **out,
                             kw_error *err)
{
    json_t *implied = settings ? json_copy((json_t *)settings) : json_object();

    KW_FOR_EACH_PARAMETER (parameter, problem->script->space)
        if (parameter->gate && kw_variant_get(settings, parameter) && !kw_variant_get(implied, parameter->gate))
            kw_variant_set(implied, parameter->gate, parameter->gate_value);
    kw_status status = find(problem, start, implied, NULL, out, err);
    json_decref(implied);
    return status;
}

kw_status kw_problem_nearest_other(const kw_problem *problem, const json_t *avoided, json_t **out, kw_error *err)
{
    return find(problem, NULL, NULL, avoided, out, err);
}
