#include "tuner/search/grid.h"

#include "core/random.h"

/* A larger grid is drawn from instead of shuffled. No walk could finish it, and `taken` catches the repeats. */
#define MAX_SHUFFLED 0x1p52

void kw_grid_init(kw_grid *grid, const kw_search_options *options, uint64_t seed)
{
    grid->options = *options;
    grid->key = kw_random_next(&seed);
    grid->size = 1;
    for (int axis = 0; axis < options->axis_count; axis++)
        grid->size *= options->axes[axis].count;
    while (grid->size <= MAX_SHUFFLED && (double)grid->mask + 1 < grid->size)
        grid->mask = 2 * grid->mask + 1;
}

void kw_grid_free(kw_grid *grid)
{
    kw_points_free(&grid->taken);
}

bool kw_grid_contains(const kw_grid *grid, const kw_point *point)
{
    for (int axis = 0; axis < KW_SEARCH_MAX_AXES; axis++)
        if (point->at[axis] >= (axis < grid->options.axis_count ? grid->options.axes[axis].count : 1))
            return false;
    return true;
}

bool kw_grid_settle(const kw_grid *grid, kw_point *point)
{
    bool changed = false;

    for (int i = 0; i < grid->options.axis_count; i++) {
        const kw_axis *axis = &grid->options.axes[i];
        if (axis->conditional && point->at[axis->gate] != axis->open && point->at[i] != axis->rest) {
            point->at[i] = (uint16_t)axis->rest;
            changed = true;
        }
    }
    return changed;
}

bool kw_grid_rules_out(const kw_grid *grid, const kw_point *point)
{
    uint64_t hash = kw_point_hash(point);
    return grid->refusals[hash % KW_GRID_ANSWER_SLOTS] == hash || kw_points_find(&grid->taken, point) >= 0;
}

static bool allows(const kw_grid *grid, const kw_point *point)
{
    return !grid->options.allows || grid->options.allows(grid->options.user, point);
}

bool kw_grid_offers(kw_grid *grid, const kw_point *point)
{
    if (kw_grid_rules_out(grid, point))
        return false;
    uint64_t hash = kw_point_hash(point);
    bool is_allowed = grid->consents[hash % KW_GRID_ANSWER_SLOTS] == hash || allows(grid, point);
    (is_allowed ? grid->consents : grid->refusals)[hash % KW_GRID_ANSWER_SLOTS] = hash;
    return is_allowed;
}

/* Each round (add, multiply by an odd number, fold the high bits down) is one-to-one on 0..mask. */
static uint64_t shuffle(const kw_grid *grid, uint64_t number)
{
    int half = __builtin_popcountll(grid->mask) / 2 + 1;
    uint64_t key = grid->key;

    for (int round = 0; round < 4; round++) {
        number += kw_random_next(&key);
        number = number * (kw_random_next(&key) | 1) & grid->mask;
        number ^= number >> half;
    }
    return number;
}

/* Good for `size` calls from a cursor of 0. */
static kw_point next_shuffled(const kw_grid *grid, uint64_t *cursor)
{
    kw_point point = {0};
    uint64_t number;

    do
        number = shuffle(grid, (*cursor)++);
    while (number >= (uint64_t)grid->size);
    for (int axis = 0; axis < grid->options.axis_count; axis++) {
        point.at[axis] = number % grid->options.axes[axis].count;
        number /= grid->options.axes[axis].count;
    }
    return point;
}

kw_point kw_grid_draw(const kw_grid *grid, uint64_t *random)
{
    kw_point point = {0};

    for (int axis = 0; axis < grid->options.axis_count; axis++)
        point.at[axis] = kw_random_below(random, grid->options.axes[axis].count);
    kw_grid_settle(grid, &point);
    return point;
}

bool kw_grid_walk(kw_grid *grid, kw_point *point)
{
    while ((double)grid->walked < grid->size && grid->misses < KW_GRID_MAX_MISSES) {
        *point = grid->size > MAX_SHUFFLED ? kw_grid_draw(grid, &grid->key) : next_shuffled(grid, &grid->cursor);
        grid->walked++;
        bool is_copy = kw_grid_settle(grid, point);
        if (kw_grid_offers(grid, point)) {
            grid->misses = 0;
            return true;
        }
        /* A taken point is no sign of an empty grid, but its many copies are. */
        grid->misses += is_copy || kw_points_find(&grid->taken, point) < 0;
    }
    return false;
}

bool kw_grid_fits(const kw_grid *grid, int limit)
{
    uint64_t cursor = 0;
    int allowed = 0;

    if (grid->size <= limit || grid->size > KW_GRID_MAX_COUNTED)
        return grid->size <= limit;
    for (int i = 0; i < (int)grid->size && allowed <= limit; i++) {
        kw_point point = next_shuffled(grid, &cursor);
        allowed += !kw_grid_settle(grid, &point) && allows(grid, &point);
    }
    return allowed <= limit;
}
