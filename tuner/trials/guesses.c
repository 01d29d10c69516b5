#include "tuner/trials/guesses.h"

#include "tuner/trials/hints.h"
#include "tuner/trials/neighbours.h"

#include <math.h>
#include <stdlib.h>

enum {
    FEWEST_BORROWED = 20, /* a shorter search has not explored enough to stand in for this one's */
    SIZE_FACTOR = 4,      /* between a bucket and those whose defaults show what follows the size */
    FEWEST_LINE_VALUES = 6,
    LINE_REACH = 2,
    CARRIED_LEADERS = 2 /* of each neighbour */
};

/* Another key's winner may not apply here as it is. Then it is tried with ever more of the default's values. */
static void hint(kw_proposals *p, kw_point point)
{
    for (int i = 0; i < p->space->count && !kw_proposals_allows(p, &point); i++)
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
    *out = kw_proposals_locate(p, variant);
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
    p->fallback = kw_search_settle(p->search, kw_proposals_locate(p, p->fallback_variant));
    kw_search_hint(p->search, &p->fallback);
    return KW_OK;
}

static kw_status hint_from_winners(kw_proposals *p, kw_error *err)
{
    json_t *variants = json_array();

    kw_status status = kw_hints_nearest_winners(p->session, p->job, variants, err);
    for (size_t i = 0; status == KW_OK && i < json_array_size(variants); i++)
        hint(p, kw_proposals_locate(p, json_array_get(variants, i)));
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
    if (kw_proposals_find_default(p, &problem, &theirs, NULL) != KW_OK)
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
            if (kw_proposals_find_default(p, &other, &theirs, NULL) != KW_OK)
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
        points[i] = kw_proposals_locate(p, json_object_get(trial, "variant"));
        times[i] = kw_json_number(trial, "median_ns");
        kw_proposals_note_compiled(p, &points[i]);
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

kw_status kw_guesses_give(kw_proposals *p, const kw_effort *effort, kw_error *err)
{
    KW_TRY(hint_from_fallback(p, err));
    kw_search_hint(p->search, &p->start);
    KW_TRY(hint_from_families(p, err));
    KW_TRY(hint_from_winners(p, err));
    if (effort->saves_time)
        queue_lines(p);
    return kw_strategy_learns(effort->strategy) ? borrow_from_neighbours(p, err) : KW_OK;
}
