#include "tuner/trials/proposals.h"

#include "generator/nearest.h"
#include "tuner/trials/guesses.h"

#include <string.h>

enum {
    FEWEST_OUTSTANDING = 4
};

_Static_assert((int)KW_SEARCH_MAX_AXES >= (int)KW_MAX_PARAMETERS, "a point holds any variant");

static json_t *variant_at(const kw_space *space, const kw_point *point)
{
    json_t *variant = json_object();

    for (int i = 0; i < space->count; i++)
        kw_variant_set(variant, &space->parameters[i], kw_parameter_value(&space->parameters[i], point->at[i]));
    return variant;
}

/* The nearest point. What the variant lacks, or has a value for that no longer exists, comes from `rest`. */
static kw_point point_of(const kw_space *space, const json_t *variant, const kw_point *rest)
{
    kw_point point = *rest;

    for (int i = 0; i < space->count; i++) {
        int position = kw_parameter_position(&space->parameters[i], kw_variant_get(variant, &space->parameters[i]));
        if (position >= 0)
            point.at[i] = (uint16_t)position;
    }
    return point;
}

kw_point kw_proposals_locate(const kw_proposals *p, const json_t *variant)
{
    return point_of(p->space, variant, &p->start);
}

bool kw_proposals_allows(kw_proposals *p, const kw_point *point)
{
    if (p->script_error.status != KW_OK)
        return false;
    json_t *variant = variant_at(p->space, point);
    bool prunes = !kw_point_equal(point, &p->start) && !kw_point_equal(point, &p->fallback);
    kw_status status = kw_problem_decline(&p->job->problem, variant, prunes, &p->reason, &p->script_error);
    json_decref(variant);
    return status == KW_OK && p->reason.size == 0;
}

static bool allows(void *user, const kw_point *point)
{
    return kw_proposals_allows(user, point);
}

static kw_point code_of(const kw_proposals *p, kw_point point)
{
    for (int i = 0; i < p->space->count; i++)
        if (p->is_launch_only[i])
            point.at[i] = 0;
    return point;
}

static double price(void *user, const kw_point *point)
{
    const kw_proposals *p = user;
    const kw_point code = code_of(p, *point);

    return kw_points_find(&p->compiled, &code) >= 0 ? 1 : p->compile_price;
}

/* If memory runs out, a price is too high, and that is all. */
bool kw_proposals_note_compiled(kw_proposals *p, const kw_point *point)
{
    const kw_point code = code_of(p, *point);

    return kw_points_find(&p->compiled, &code) < 0 && kw_points_add(&p->compiled, &code);
}

/* False if the script declines the point, or fails on it. Free `out` either way. */
static bool generate(kw_proposals *p, const kw_point *point, kw_unit *out)
{
    const kw_problem *problem = &p->job->problem;
    json_t *variant = variant_at(p->space, point);

    *out = (kw_unit){0};
    bool generated = kw_problem_decline(problem, variant, false, &p->reason, NULL) == KW_OK && p->reason.size == 0 &&
                     kw_problem_generate(problem, variant, out, NULL) == KW_OK;
    json_decref(variant);
    return generated;
}

/* Two units with one plan say only that a parameter is idle in this variant. */
static bool differ_in_launch_alone(const kw_unit *a, const kw_unit *b)
{
    kw_hash first, second;

    return !json_equal(a->plan, b->plan) && kw_unit_identify_code(a, &first, NULL) == KW_OK &&
           kw_unit_identify_code(b, &second, NULL) == KW_OK && strcmp(first.hex, second.hex) == 0;
}

/* Judged by one change to the default variant. It only sets prices, so an exception elsewhere does no harm. */
static void find_launch_only(kw_proposals *p)
{
    kw_unit usual, changed;

    bool has_usual = generate(p, &p->start, &usual);
    for (int i = 0; has_usual && i < p->space->count; i++) {
        kw_point point = p->start;
        point.at[i] = (uint16_t)((point.at[i] + 1) % p->space->parameters[i].value_count);
        point = kw_search_settle(p->search, point);
        if (kw_point_equal(&point, &p->start))
            continue;
        p->is_launch_only[i] = generate(p, &point, &changed) && differ_in_launch_alone(&usual, &changed);
        kw_unit_free(&changed);
    }
    kw_unit_free(&usual);
}

static kw_axis axis_of(const kw_space *space, const kw_parameter *parameter)
{
    const kw_parameter *gate = parameter->gate;

    return (kw_axis){
        .count = parameter->value_count,
        .ordered = parameter->is_numeric,
        .numbers = parameter->is_numeric ? parameter->values : NULL,
        .conditional = gate != NULL,
        .gate = gate ? (int)(gate - space->parameters) : -1,
        .open = gate ? kw_parameter_position(gate, parameter->gate_value) : 0,
        .rest = kw_parameter_position(parameter, parameter->default_value),
    };
}

static kw_status create_search(kw_proposals *p, const kw_effort *effort, kw_error *err)
{
    int threads = kw_compiler_state(&p->session->compiler).threads;
    kw_search_options options = {
        .axis_count = p->space->count,
        .allows = allows,
        .user = p,
        .strategy = effort->strategy,
        .seed = effort->seed,
        .max_trials = effort->max_trials,
    };

    if (effort->saves_time) {
        options.price = price;
        options.is_open_ended = true;
        options.window = threads + threads / 2 + FEWEST_OUTSTANDING;
    }
    for (int i = 0; i < options.axis_count; i++)
        options.axes[i] = axis_of(p->space, &p->space->parameters[i]);
    return kw_search_create(&options, &p->search, err);
}

kw_status kw_proposals_find_default(const kw_proposals *p, const kw_problem *problem, kw_point *out, kw_error *err)
{
    json_t *variant;

    KW_TRY(kw_problem_nearest(problem, NULL, NULL, &variant, err));
    *out = kw_search_settle(p->search, point_of(p->space, variant, &(kw_point){{0}}));
    json_decref(variant);
    return KW_OK;
}

kw_status kw_proposals_open(const kw_session *session, const kw_job *job, const kw_effort *effort, kw_proposals *out,
                            kw_error *err)
{
    *out = (kw_proposals){.session = session, .job = job, .space = job->problem.script->space, .compile_price = 1};
    KW_TRY(create_search(out, effort, err));
    KW_TRY(kw_proposals_find_default(out, &job->problem, &out->start, err));
    if (effort->saves_time)
        find_launch_only(out);
    return kw_guesses_give(out, effort, err);
}

void kw_proposals_close(kw_proposals *proposals)
{
    kw_search_free(proposals->search);
    json_decref(proposals->fallback_variant);
    kw_text_free(&proposals->reason);
    kw_points_free(&proposals->compiled);
    *proposals = (kw_proposals){0};
}

void kw_proposals_queue(kw_proposals *proposals, const json_t *variant)
{
    const kw_point point = kw_proposals_locate(proposals, variant);

    kw_search_queue(proposals->search, &point);
}

kw_status kw_proposals_next(kw_proposals *proposals, json_t **variant, bool *is_new, kw_error *err)
{
    const kw_error *why = &proposals->script_error;
    kw_point point;

    *variant = NULL;
    kw_search_step step = kw_search_next(proposals->search, &point);
    if (why->status != KW_OK)
        return kw_fail(err, why->status, "%s", why->message);
    if (step != KW_SEARCH_TRY)
        return KW_OK;
    *is_new = kw_proposals_note_compiled(proposals, &point);
    *variant = variant_at(proposals->space, &point);
    return *variant ? KW_OK : kw_fail_memory(err);
}

json_t *kw_proposals_report(kw_proposals *proposals, const json_t *variant, double time)
{
    const kw_point point = kw_proposals_locate(proposals, variant);

    kw_proposals_note_compiled(proposals, &point);
    kw_search_report(proposals->search, &point, time);
    return variant_at(proposals->space, &point);
}
