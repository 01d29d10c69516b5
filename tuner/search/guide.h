/* The model strategy: finds candidates, and lets the model choose among them. */
#ifndef KW_TUNER_SEARCH_GUIDE_H
#define KW_TUNER_SEARCH_GUIDE_H

#include "tuner/search/grid.h"

typedef struct kw_guide kw_guide;

/* The grid outlives the guide. NULL when memory runs out. */
kw_guide *kw_guide_create(kw_grid *grid, uint64_t seed);
void kw_guide_free(kw_guide *guide);

void kw_guide_learn(kw_guide *guide, const kw_point *point, double time);

/* Finds the most promising point that the grid offers, if bounded work finds any. The guide must be ready. */
bool kw_guide_choose(kw_guide *guide, const kw_point *pending, int pending_count, kw_point *point);

/* Finds a point near `origin` that the grid offers, if a few tries do. */
bool kw_guide_stray(kw_guide *guide, const kw_point *origin, kw_point *point);
/* Whether enough trials have been timed for the model to say anything. */
bool kw_guide_is_ready(const kw_guide *guide);

#endif
