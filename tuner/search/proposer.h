/* The model strategy: finds candidates, and lets the model choose among them. */
#ifndef KW_TUNER_SEARCH_PROPOSER_H
#define KW_TUNER_SEARCH_PROPOSER_H

#include "tuner/search/grid.h"

typedef struct kw_proposer kw_proposer;

/* The grid outlives the proposer. NULL when memory runs out. */
kw_proposer *kw_proposer_create(kw_grid *grid, uint64_t seed);
void kw_proposer_free(kw_proposer *proposer);

void kw_proposer_learn(kw_proposer *proposer, const kw_point *point, double time);

/* Finds the most promising point that the grid offers, if bounded work finds any. The proposer must be ready. */
bool kw_proposer_choose(kw_proposer *proposer, const kw_point *pending, int pending_count, kw_point *point);

/* Finds a point near `origin` that the grid offers, if a few tries do. */
bool kw_proposer_stray(kw_proposer *proposer, const kw_point *origin, kw_point *point);
/* Whether enough trials have been timed for the model to say anything. */
bool kw_proposer_is_ready(const kw_proposer *proposer);

#endif
