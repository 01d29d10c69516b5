/* Which points may still be proposed, and a shuffled walk over them that never lists the grid. */
#ifndef KW_TUNER_SEARCH_GRID_H
#define KW_TUNER_SEARCH_GRID_H

#include "tuner/search/points.h"

enum {
    /* The walk ends after this many misses in a row, so that a vast grid with nothing allowed ends too. */
    KW_GRID_MAX_MISSES = 1 << 18,
    KW_GRID_MAX_COUNTED = 1 << 18,
    KW_GRID_ANSWER_SLOTS = 1 << 14
};

typedef struct kw_grid {
    kw_search_options options;
    kw_points taken; /* hinted, proposed or reported */
    /* Hashes of points that `allows` was asked about. A newer one overwrites an older, which costs only a second call.
     */
    uint64_t refusals[KW_GRID_ANSWER_SLOTS], consents[KW_GRID_ANSWER_SLOTS];

    double size;     /* a double holds the largest grid, 2^320 points */
    uint64_t mask;   /* the shuffle permutes 0..mask */
    uint64_t key;    /* selects the permutation */
    uint64_t cursor; /* how many numbers have been through the shuffle */
    uint64_t walked;
    int misses;
} kw_grid;

/* `grid` starts zeroed. The options must be valid. */
void kw_grid_init(kw_grid *grid, const kw_search_options *options, uint64_t seed);
void kw_grid_free(kw_grid *grid);

bool kw_grid_contains(const kw_grid *grid, const kw_point *point);
/* Puts the axes that do not apply at rest. Returns whether that changed the point. */
bool kw_grid_settle(const kw_grid *grid, kw_point *point);
/* Taken, or remembered as refused. Never calls `allows`. */
bool kw_grid_rules_out(const kw_grid *grid, const kw_point *point);
/* Allowed, and not taken. */
bool kw_grid_offers(kw_grid *grid, const kw_point *point);

/* Any point, offered or not. */
kw_point kw_grid_draw(const kw_grid *grid, uint64_t *random);
/* The walk's next offered point; false once the walk has ended. It passes each point once. */
bool kw_grid_walk(kw_grid *grid, kw_point *point);
/* Whether at most `limit` points are allowed. Also false if only counting more than KW_GRID_MAX_COUNTED could tell. */
bool kw_grid_fits(const kw_grid *grid, int limit);

#endif
