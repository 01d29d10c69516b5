/*
 * What the model knows of a point beyond its positions: numbers from 0 to 1, in which like points are close. They say
 * how large a value is and how it aligns, since a GPU cares about both.
 */
#ifndef KW_TUNER_SEARCH_TRAITS_H
#define KW_TUNER_SEARCH_TRAITS_H

#include "tuner/search/search.h"

typedef enum kw_trait_kind {
    KW_TRAIT_SIZE,         /* the value's position among its axis's */
    KW_TRAIT_POWER_OF_TWO, /* whether it is one */
    KW_TRAIT_ALIGNMENT,    /* how often two divides it */
    KW_TRAIT_PRODUCT,      /* the sizes' sum, in doublings: it follows a product, such as a block's work */
    KW_TRAIT_KIND_COUNT
} kw_trait_kind;

enum {
    KW_MAX_TRAITS = KW_TRAIT_PRODUCT * KW_SEARCH_MAX_AXES + 1
};

typedef struct kw_trait {
    kw_trait_kind kind;
    int axis;
    float of_value[KW_SEARCH_MAX_VALUES]; /* by position on that axis */
} kw_trait;

/* A trait that would say no more than the others do is left out. */
typedef struct kw_traits {
    int count;
    kw_trait items[KW_MAX_TRAITS];
    float doublings[KW_MAX_TRAITS]; /* that each size spans, as a share of those of the product */
} kw_traits;

/* `out` starts zeroed. */
void kw_traits_find(const kw_axis *axes, int axis_count, kw_traits *out);

/* One number for each trait. */
void kw_traits_measure(const kw_traits *traits, const kw_point *point, float *out);

/* A bit for each axis that has powers of two, and on which the point has another value. */
uint32_t kw_traits_find_uneven(const kw_traits *traits, const kw_point *point);

#endif
