/* The model strategy: finds candidates, and lets the model choose among them. */
#ifndef KW_TUNER_SEARCH_PROPOSER_H
#define KW_TUNER_SEARCH_PROPOSER_H

#include "tuner/search/grid.h"

typedef struct kw_proposer kw_proposer;

/* The grid outlives the proposer. NULL when memory runs out. */
kw_proposer *kw_proposer_create(kw_grid *grid, uint64_t seed);
void kw_proposer_free(kw_proposer *proposer);

void kw_proposer_learn(kw_proposer *proposer, const kw_point *point, double time);
/* As kw_search_borrow. The points are in the grid. */
void kw_proposer_borrow(kw_proposer *proposer, const kw_point *points, const double *times, int count);
/* Until there are times to go by, takes this point's values to be as likely as any. */
void kw_proposer_trust(kw_proposer *proposer, const kw_point *point);

/* Finds the most promising point that the grid offers, if bounded work finds any. The proposer must be ready. */
bool kw_proposer_choose(kw_proposer *proposer, const kw_point *pending, int pending_count, kw_point *point);

/* Finds a point near one of `origins`, the first more often, that the grid offers, if a few tries do. */
bool kw_proposer_stray(kw_proposer *proposer, const kw_points *origins, kw_point *point);
/* The same for a point anywhere. */
bool kw_proposer_draw(kw_proposer *proposer, kw_point *point);
/* Whether enough trials have been timed for the model to say anything. */
bool kw_proposer_is_ready(const kw_proposer *proposer);

#endif
