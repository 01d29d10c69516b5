/* Chooses which variants to try. It sees a space only as a grid of value positions, and knows nothing of GPUs. */
#ifndef KW_TUNER_SEARCH_H
#define KW_TUNER_SEARCH_H

#include "core/error.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    KW_SEARCH_MAX_AXES = 32,
    KW_SEARCH_MAX_VALUES = 1024,
    KW_SEARCH_MAX_WINDOW = 48
};

/* One variant: for each parameter, the position of its value. Entries past the last axis are 0. */
typedef struct kw_point {
    uint16_t at[KW_SEARCH_MAX_AXES];
} kw_point;

typedef struct kw_axis {
    int count;
    bool ordered; /* positions follow ascending numbers; otherwise the values are unrelated names */
    const json_t
        *numbers; /* an ordered axis's values as an array, or NULL if unknown; only kw_search_create reads it */
    /* A conditional axis stays at `rest` unless the axis `gate`, which is not conditional, is at `open`. */
    bool conditional;
    int gate, open, rest;
} kw_axis;

typedef enum kw_strategy {
    KW_STRATEGY_AUTO, /* exhaustive when every allowed variant fits in max_trials, otherwise the model */
    KW_STRATEGY_MODEL,
    KW_STRATEGY_RANDOM,
    KW_STRATEGY_EXHAUSTIVE
} kw_strategy;

typedef struct kw_search_options {
    int axis_count;
    kw_axis axes[KW_SEARCH_MAX_AXES];
    bool (*allows)(void *user, const kw_point *point); /* a point that is not allowed is never proposed; may be NULL */
    /* What trying an allowed point would cost now: positive, in any one unit. Asked often. NULL if all cost alike. */
    double (*price)(void *user, const kw_point *point);
    void *user;
    kw_strategy strategy;
    uint64_t seed;
    int max_trials;     /* at least 1; it limits every strategy */
    int window;         /* how many points may be outstanding; 0 means max_trials / 12, from 4 to 24 */
    bool is_open_ended; /* the caller will probably stop well before max_trials */
} kw_search_options;

typedef enum kw_search_step {
    KW_SEARCH_TRY,  /* try this point, and report it later */
    KW_SEARCH_WAIT, /* report the oldest outstanding point first */
    KW_SEARCH_DONE  /* nothing more will be proposed; outstanding points may still be reported */
} kw_search_step;

typedef struct kw_search kw_search;

kw_status kw_search_create(const kw_search_options *options, kw_search **out, kw_error *err);
void kw_search_free(kw_search *search);

/* The point as the search would propose it: with the axes that do not apply at rest. */
kw_point kw_search_settle(const kw_search *search, kw_point point);

/*
 * Asks for a point to be tried before the search's own choices. One that is not allowed, or is known, is ignored.
 * A hint reopens a search that is DONE with trials to spare.
 */
void kw_search_hint(kw_search *search, const kw_point *given);

/* Asks for a point to be tried after the hints. Unlike a hint, it is no guess at where the best is. */
void kw_search_queue(kw_search *search, const kw_point *given);

/* Whether kw_search_next has yet to come to some hint or queued point. */
bool kw_search_has_wishes(const kw_search *search);

/*
 * Lends the trials of a like problem on the same grid, such as a neighbouring bucket. Their times may have another
 * scale and order, and count as no trials here. Call it once for each such problem, the nearest first, before
 * kw_search_next. A loan with a point outside the grid is ignored.
 */
void kw_search_borrow(kw_search *search, const kw_point *points, const double *times, int count);

/*
 * Never proposes a point twice. Several points may be outstanding, so that compiling overlaps timing.
 * A seed repeats if the caller asks until WAIT or DONE, reports the oldest point, and asks again.
 * Running out of memory ends the search with DONE.
 */
kw_search_step kw_search_next(kw_search *search, kw_point *point);

/*
 * `time` is positive, in any one unit, or INFINITY for a failed trial. A point that was never proposed may be
 * reported too, to resume an earlier search: it counts towards max_trials. A second report of a point, or one outside
 * the grid, is ignored.
 */
void kw_search_report(kw_search *search, const kw_point *point, double time);

/* Whether times steer the strategy. */
static inline bool kw_strategy_learns(kw_strategy strategy)
{
    return strategy == KW_STRATEGY_AUTO || strategy == KW_STRATEGY_MODEL;
}

kw_status kw_strategy_parse(const char *name, kw_strategy *out, kw_error *err);
const char *kw_strategy_name(kw_strategy strategy);

#endif
