#include "tuner/trials/proposals.h"

#include "generator/nearest.h"
#include "tuner/trials/hints.h"
#include "tuner/trials/neighbours.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    FEWEST_OUTSTANDING = 4,
    FEWEST_BORROWED = 20, /* a shorter search has not explored enough to stand in for this one's */
    SIZE_FACTOR = 4,      /* between a bucket and those whose defaults show what follows the size */
    FEWEST_LINE_VALUES = 6,
    LINE_REACH = 2,
    CARRIED_LEADERS = 2 /* of each neighbour */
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

static bool allows(void *user, const kw_point *point)
{
    kw_proposals *p = user;

    if (p->script_error.status != KW_OK)
        return false;
    json_t *variant = variant_at(p->space, point);
    bool prunes = !kw_point_equal(point, &p->start) && !kw_point_equal(point, &p->fallback);
    kw_status status = kw_problem_decline(&p->job->problem, variant, prunes, &p->reason, &p->script_error);
    json_decref(variant);
    return status == KW_OK && p->reason.size == 0;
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

/* Returns whether its code is new. If memory runs out, a price is too high, and that is all. */
static bool note_compiled(kw_proposals *p, const kw_point *point)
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

static kw_status find_default(const kw_proposals *p, const kw_problem *problem, kw_point *out, kw_error *err)
{
    json_t *variant;

    KW_TRY(kw_problem_nearest(problem, NULL, NULL, &variant, err));
    *out = kw_search_settle(p->search, point_of(p->space, variant, &(kw_point){{0}}));
    json_decref(variant);
    return KW_OK;
}

/* Another key's winner may not apply here as it is. Then it is tried with ever more of the default's values. */
static void hint(kw_proposals *p, kw_point point)
{
    for (int i = 0; i < p->space->count && !allows(p, &point); i++)
        point.at[i] = p->start.at[i];
    kw_search_hint(p->search, &point);
}

/* Each value that brings parameters of its own starts a family of variants. Returns an array of such settings. */
static json_t *list_families(const kw_space *space)
{
    json_t *families = json_array();

    KW_FOR_EACH_PARAMETER (parameter, space) {
        if (!parameter->gate)
            continue;
        json_t *given = json_object();
        kw_variant_set(given, parameter->gate, parameter->gate_value);
        if (!kw_json_contains(families, given))
            json_array_append(families, given);
        json_decref(given);
    }
    return families;
}

/* The script's default for these settings, which it may decline. */
static kw_status find_preferred(const kw_proposals *p, const json_t *given, kw_point *out, kw_error *err)
{
    json_t *variant;

    KW_TRY(kw_problem_preferred(&p->job->problem, given, &variant, err));
    *out = point_of(p->space, variant, &p->start);
    json_decref(variant);
    return KW_OK;
}

static kw_status hint_from_families(kw_proposals *p, kw_error *err)
{
    json_t *families = list_families(p->space);
    kw_status status = KW_OK;
    kw_point point;

    for (size_t i = 0; status == KW_OK && i < json_array_size(families); i++)
        if ((status = find_preferred(p, json_array_get(families, i), &point, err)) == KW_OK)
            kw_search_hint(p->search, &point);
    json_decref(families);
    return status;
}

/* What an untuned call would run comes first, so that even the shortest search does no worse. */
static kw_status hint_from_fallback(kw_proposals *p, kw_error *err)
{
    KW_TRY(kw_hints_fallback(p->session, p->job, &p->fallback_variant, err));
    p->fallback = kw_search_settle(p->search, point_of(p->space, p->fallback_variant, &p->start));
    kw_search_hint(p->search, &p->fallback);
    return KW_OK;
}

static kw_status hint_from_winners(kw_proposals *p, kw_error *err)
{
    json_t *variants = json_array();

    kw_status status = kw_hints_nearest_winners(p->session, p->job, variants, err);
    for (size_t i = 0; status == KW_OK && i < json_array_size(variants); i++)
        hint(p, point_of(p->space, json_array_get(variants, i), &p->start));
    json_decref(variants);
    return status;
}

/*
 * The script's default knows how the size of a problem moves some parameters, such as a count of splits. So a
 * neighbour's fast variant is also tried with this key's default wherever the two keys' defaults differ.
 */
static void hint_carried(kw_proposals *p, const kw_neighbour *neighbour, const kw_point *fastest, int count)
{
    kw_problem problem = p->job->problem;
    kw_point theirs;

    problem.shape = neighbour->shape;
    if (find_default(p, &problem, &theirs, NULL) != KW_OK)
        return;
    for (int leader = 0; leader < count && leader < CARRIED_LEADERS; leader++) {
        kw_point point = fastest[leader];
        for (int i = 0; i < p->space->count; i++)
            if (theirs.at[i] != p->start.at[i])
                point.at[i] = p->start.at[i];
        hint(p, point);
    }
}

/* A bit for each parameter whose default is another in a much smaller or a much larger bucket. */
static uint32_t find_size_followers(const kw_proposals *p)
{
    const kw_signature *signature = p->job->problem.script->signature;
    uint32_t followers = 0;

    for (int dim = 0; dim < signature->dim_count; dim++) {
        const kw_dim *limits = &signature->dims[dim];
        for (int larger = 0; limits->kind == KW_DIM_BUCKET && larger < 2; larger++) {
            kw_problem other = p->job->problem;
            double value = (double)other.shape.values[dim] * (larger ? SIZE_FACTOR : 1.0 / SIZE_FACTOR);
            kw_point theirs;
            other.shape.values[dim] = (int64_t)fmin(fmax(ceil(value), (double)limits->min), (double)limits->max);
            if (find_default(p, &other, &theirs, NULL) != KW_OK)
                continue;
            for (int i = 0; i < p->space->count; i++)
                followers |= (uint32_t)(theirs.at[i] != p->start.at[i]) << i;
        }
    }
    return followers;
}

static void queue_line(kw_proposals *p, const json_t *family, int axis)
{
    const kw_parameter *parameter = &p->space->parameters[axis];
    kw_point centre, point;

    if (find_preferred(p, family, &centre, NULL) != KW_OK)
        return;
    json_t *given = json_copy((json_t *)family);
    for (int at = centre.at[axis] - LINE_REACH; at <= centre.at[axis] + LINE_REACH; at++) {
        if (at < 0 || at >= parameter->value_count)
            continue;
        kw_variant_set(given, parameter, kw_parameter_value(parameter, at));
        if (find_preferred(p, given, &point, NULL) == KW_OK)
            kw_search_queue(p->search, &point);
    }
    json_decref(given);
}

/*
 * A number that follows the size, such as a count of splits, decides how the work divides among the multiprocessors.
 * One value can be far faster than those beside it, in one bucket alone, which neither a model nor a neighbour
 * foresees. So each family's default is also tried with the nearest values of such numbers.
 */
static void queue_lines(kw_proposals *p)
{
    json_t *families = list_families(p->space);
    uint32_t followers = find_size_followers(p);

    if (json_array_size(families) == 0)
        json_array_append_new(families, json_object());
    for (int i = 0; i < p->space->count; i++) {
        const kw_parameter *parameter = &p->space->parameters[i];
        if (!(followers >> i & 1) || !parameter->is_numeric || parameter->value_count < FEWEST_LINE_VALUES)
            continue;
        for (size_t family = 0; family < json_array_size(families); family++)
            queue_line(p, json_array_get(families, family), i);
    }
    json_decref(families);
}

static kw_status borrow(kw_proposals *p, const kw_neighbour *neighbour, kw_error *err)
{
    size_t count = json_array_size(neighbour->trials);
    kw_point *points = calloc(count + 1, sizeof *points);
    double *times = calloc(count + 1, sizeof *times);
    kw_status status = points && times ? KW_OK : kw_fail_memory(err);

    for (size_t i = 0; status == KW_OK && i < count; i++) {
        const json_t *trial = json_array_get(neighbour->trials, i);
        points[i] = point_of(p->space, json_object_get(trial, "variant"), &p->start);
        times[i] = kw_json_number(trial, "median_ns");
        note_compiled(p, &points[i]);
    }
    if (status == KW_OK)
        hint_carried(p, neighbour, points, (int)count);
    if (status == KW_OK && count >= FEWEST_BORROWED) {
        kw_search_borrow(p->search, points, times, (int)count);
        p->has_neighbours = true;
    }
    free(points);
    free(times);
    return status;
}

static kw_status borrow_from_neighbours(kw_proposals *p, kw_error *err)
{
    kw_neighbours neighbours;

    kw_status status = kw_neighbours_read(p->session, p->job, &neighbours, err);
    for (int i = 0; status == KW_OK && i < neighbours.count; i++)
        status = borrow(p, &neighbours.items[i], err);
    kw_neighbours_free(&neighbours);
    return status;
}

kw_status kw_proposals_open(const kw_session *session, const kw_job *job, const kw_effort *effort, kw_proposals *out,
                            kw_error *err)
{
    *out = (kw_proposals){.session = session, .job = job, .space = job->problem.script->space, .compile_price = 1};
    KW_TRY(create_search(out, effort, err));
    KW_TRY(find_default(out, &job->problem, &out->start, err));
    if (effort->saves_time)
        find_launch_only(out);
    KW_TRY(hint_from_fallback(out, err));
    kw_search_hint(out->search, &out->start);
    KW_TRY(hint_from_families(out, err));
    KW_TRY(hint_from_winners(out, err));
    if (effort->saves_time)
        queue_lines(out);
    return kw_strategy_learns(effort->strategy) ? borrow_from_neighbours(out, err) : KW_OK;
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
    const kw_point point = point_of(proposals->space, variant, &proposals->start);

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
    *is_new = note_compiled(proposals, &point);
    *variant = variant_at(proposals->space, &point);
    return *variant ? KW_OK : kw_fail_memory(err);
}

json_t *kw_proposals_report(kw_proposals *proposals, const json_t *variant, double time)
{
    const kw_point point = point_of(proposals->space, variant, &proposals->start);

    note_compiled(proposals, &point);
    kw_search_report(proposals->search, &point, time);
    return variant_at(proposals->space, &point);
}
