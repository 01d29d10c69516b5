/*
 * The model can rate only a few hundred points for each proposal, so a pool of candidates evolves from one proposal to
 * the next: its most promising members survive, and the rest are replaced.
 */
#include "tuner/search/guide.h"

#include "core/random.h"
#include "tuner/search/samples.h"

#include <stdlib.h>

enum {
    WARM_UP_TRIALS = 12,
    LEADERS = 8,     /* the fastest variants, whose surroundings get a closer look */
    POOL_SIZE = 256, /* also about the most ratings, or calls to `allows`, that one way of choosing spends */
    SURVIVORS = POOL_SIZE / 4
};

typedef struct candidate {
    kw_point point;
    double gain;
} candidate;

struct kw_guide {
    kw_grid *grid;
    kw_model *model;
    kw_samples samples;
    uint64_t random;
    candidate pool[POOL_SIZE]; /* distinct and allowed; the most promising first, between proposals */
    int pool_count;
};

kw_guide *kw_guide_create(kw_grid *grid, uint64_t seed)
{
    kw_guide *guide = calloc(1, sizeof *guide);
    kw_model *model = kw_model_create(grid->options.axes, grid->options.axis_count);

    if (!guide || !model) {
        free(guide);
        kw_model_free(model);
        return NULL;
    }
    guide->grid = grid;
    guide->model = model;
    guide->random = seed;
    return guide;
}

void kw_guide_free(kw_guide *guide)
{
    if (guide)
        kw_model_free(guide->model);
    free(guide);
}

void kw_guide_learn(kw_guide *guide, const kw_point *point, double time)
{
    kw_samples_add(&guide->samples, point, time, &guide->random);
}

bool kw_guide_is_ready(const kw_guide *guide)
{
    int count = guide->samples.count;
    bool warm = count >= WARM_UP_TRIALS || count > guide->grid->options.max_trials / 4;
    return warm && kw_samples_count_timed(&guide->samples) > 0;
}

static int below(kw_guide *guide, int count)
{
    return (int)kw_random_below(&guide->random, count);
}

/* From 0 to count - 1, mostly near 0. */
static int below_favouring_first(kw_guide *guide, int count)
{
    return below(guide, 1 + below(guide, 1 + below(guide, count)));
}

/* Changes one axis or a few: constraints often tie axes together, so that none of them can move alone. */
static kw_point mutate(kw_guide *guide, kw_point point)
{
    const kw_search_options *options = &guide->grid->options;

    if (options->axis_count == 0)
        return point;
    do {
        int axis = below(guide, options->axis_count), count = options->axes[axis].count;
        int adjacent = point.at[axis] + (below(guide, 2) ? 1 : -1);
        bool near = options->axes[axis].ordered && adjacent >= 0 && adjacent < count && below(guide, 2);
        point.at[axis] = near ? adjacent : (point.at[axis] + 1 + below(guide, count > 1 ? count - 1 : 1)) % count;
    } while (below(guide, 2));
    kw_grid_settle(guide->grid, &point);
    return point;
}

bool kw_guide_stray(kw_guide *guide, const kw_point *origin, kw_point *point)
{
    for (int i = 0; i < POOL_SIZE; i++) {
        *point = mutate(guide, *origin);
        if (kw_grid_offers(guide->grid, point))
            return true;
    }
    return false;
}

static int by_falling_gain(const void *left, const void *right)
{
    const candidate *a = left, *b = right;

    if (a->gain != b->gain)
        return a->gain > b->gain ? -1 : 1;
    return memcmp(&a->point, &b->point, sizeof a->point); /* a total order, so that every qsort agrees */
}

static void rank(const kw_guide *guide, candidate *candidates, int count)
{
    for (int i = 0; i < count; i++)
        candidates[i].gain = kw_model_gain(guide->model, &candidates[i].point);
    qsort(candidates, count, sizeof *candidates, by_falling_gain);
}

/* The points one axis away from `centre`; a fair sample of them if there are too many. */
static int list_neighbours(kw_guide *guide, const kw_point *centre, candidate *neighbours)
{
    const kw_search_options *options = &guide->grid->options;
    int seen = 0;

    for (int axis = 0; axis < options->axis_count; axis++) {
        for (int value = 0; value < options->axes[axis].count; value++) {
            kw_point point = *centre;
            point.at[axis] = value;
            kw_grid_settle(guide->grid, &point);
            if (kw_grid_rules_out(guide->grid, &point))
                continue;
            int at = seen < POOL_SIZE ? seen : below(guide, seen + 1);
            if (at < POOL_SIZE)
                neighbours[at].point = point;
            seen++;
        }
    }
    return seen < POOL_SIZE ? seen : POOL_SIZE;
}

/* The most promising neighbour of the fastest variant that still has one. */
static bool choose_neighbour(kw_guide *guide, kw_point *point)
{
    candidate neighbours[POOL_SIZE];
    int timed = kw_samples_count_timed(&guide->samples), rated = 0;

    for (int leader = 0; leader < timed && leader < LEADERS && rated < POOL_SIZE; leader++) {
        int count = list_neighbours(guide, &guide->samples.points[leader], neighbours);
        rank(guide, neighbours, count);
        rated += count;
        for (int i = 0; i < count; i++) {
            *point = neighbours[i].point;
            if (kw_grid_offers(guide->grid, point))
                return true;
        }
    }
    return false;
}

static bool pool_holds(const kw_guide *guide, const kw_point *point)
{
    for (int i = 0; i < guide->pool_count; i++)
        if (kw_point_equal(&guide->pool[i].point, point))
            return true;
    return false;
}

static void prune_pool(kw_guide *guide)
{
    int count = 0;

    for (int i = 0; i < guide->pool_count && count < SURVIVORS; i++)
        if (!kw_grid_rules_out(guide->grid, &guide->pool[i].point))
            guide->pool[count++] = guide->pool[i];
    guide->pool_count = count;
}

static kw_point pick_sample(kw_guide *guide, int among_fastest)
{
    int timed = kw_samples_count_timed(&guide->samples);
    return guide->samples.points[below_favouring_first(guide, timed < among_fastest ? timed : among_fastest)];
}

static void add_to_pool(kw_guide *guide, kw_point point)
{
    if (guide->pool_count < POOL_SIZE && !pool_holds(guide, &point) && kw_grid_offers(guide->grid, &point))
        guide->pool[guide->pool_count++].point = point;
}

static void refill_pool(kw_guide *guide)
{
    prune_pool(guide);
    int survivors = guide->pool_count;

    /* So few survive only where little is allowed, and there the calls to `allows` are best spent near the leaders. */
    if (survivors < SURVIVORS / 2) {
        for (int i = 0; i < POOL_SIZE; i++)
            add_to_pool(guide, mutate(guide, mutate(guide, pick_sample(guide, LEADERS))));
        return;
    }
    for (int i = 0; i < (POOL_SIZE - SURVIVORS) / 3; i++) {
        add_to_pool(guide, kw_grid_draw(guide->grid, &guide->random));
        add_to_pool(guide, mutate(guide, pick_sample(guide, KW_MODEL_MAX_SAMPLES)));
        add_to_pool(guide, mutate(guide, guide->pool[below_favouring_first(guide, survivors)].point));
    }
}

/* The model smooths over a lone fast variant next to the best. Steps find it, but made early they crowd out exploring.
 */
static bool is_time_to_step(const kw_grid *grid)
{
    return grid->taken.count >= grid->options.max_trials - grid->options.max_trials / 3 && grid->taken.count % 2 == 0;
}

bool kw_guide_choose(kw_guide *guide, const kw_point *pending, int pending_count, kw_point *point)
{
    double merits[KW_MODEL_MAX_SAMPLES];

    kw_samples_rate(&guide->samples, merits);
    kw_model_fit(guide->model, guide->samples.points, merits, guide->samples.count);
    for (int i = 0; i < pending_count; i++)
        kw_model_assume(guide->model, &pending[i]);

    if (is_time_to_step(guide->grid) && choose_neighbour(guide, point))
        return true;
    refill_pool(guide);
    if (guide->pool_count == 0)
        return false;
    rank(guide, guide->pool, guide->pool_count);
    *point = guide->pool[0].point;
    return true;
}
