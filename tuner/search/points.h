/* A set of points that numbers them in the order they came. */
#ifndef KW_TUNER_SEARCH_POINTS_H
#define KW_TUNER_SEARCH_POINTS_H

#include "tuner/search/search.h"

#include <string.h>

/* Starts as {0}. */
typedef struct kw_points {
    kw_point *items;
    int *slots; /* open addressing, 2 * capacity long: an index into items plus one, or 0 */
    int count;
    int capacity; /* 0 or a power of two */
} kw_points;

static inline bool kw_point_equal(const kw_point *a, const kw_point *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

uint64_t kw_point_hash(const kw_point *point);

/* The point's index, or -1. */
int kw_points_find(const kw_points *set, const kw_point *point);
/* The point must not be in the set. False when memory runs out, and the set is then unchanged. */
bool kw_points_add(kw_points *set, const kw_point *point);
void kw_points_free(kw_points *set);

#endif
