#include "tuner/search/points.h"

#include "core/random.h"

#include <limits.h>
#include <stdlib.h>

uint64_t kw_point_hash(const kw_point *point)
{
    uint64_t words[sizeof *point / sizeof(uint64_t)], hash = 0;

    memcpy(words, point, sizeof words);
    for (size_t i = 0; i < KW_COUNT(words); i++) {
        hash ^= words[i];
        hash = kw_random_next(&hash);
    }
    return hash;
}

/* The slot that holds the point, or the empty one where it belongs. At least half of the slots are empty. */
static int *slot_for(const kw_points *set, const kw_point *point)
{
    size_t mask = 2 * (size_t)set->capacity - 1, at = kw_point_hash(point) & mask;

    while (set->slots[at] && !kw_point_equal(&set->items[set->slots[at] - 1], point))
        at = (at + 1) & mask;
    return &set->slots[at];
}

static bool grow(kw_points *set)
{
    if (set->capacity > INT_MAX / 4)
        return false;
    int capacity = set->capacity ? 2 * set->capacity : 64;
    kw_point *items = realloc(set->items, capacity * sizeof *items);
    if (!items)
        return false;
    set->items = items;

    int *slots = calloc(2 * (size_t)capacity, sizeof *slots);
    if (!slots)
        return false;
    free(set->slots);
    set->slots = slots;
    set->capacity = capacity;
    for (int i = 0; i < set->count; i++)
        *slot_for(set, &items[i]) = i + 1;
    return true;
}

int kw_points_find(const kw_points *set, const kw_point *point)
{
    return set->count > 0 ? *slot_for(set, point) - 1 : -1;
}

bool kw_points_add(kw_points *set, const kw_point *point)
{
    if (set->count == set->capacity && !grow(set))
        return false;
    int *slot = slot_for(set, point);
    set->items[set->count++] = *point;
    *slot = set->count;
    return true;
}

void kw_points_free(kw_points *set)
{
    free(set->items);
    free(set->slots);
    *set = (kw_points){0};
}
