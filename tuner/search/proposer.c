/*
 * The model can rate only a few hundred points for each proposal, so a pool of candidates evolves from one proposal to
 * the next: its most promising members survive, and the rest are replaced.
 */
#include "tuner/search/proposer.h"

#include "core/random.h"
#include "tuner/search/observations.h"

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

struct kw_proposer {
    kw_grid *grid;
    kw_model *model;
    kw_observations observations;
    uint64_t random;
    candidate pool[POOL_SIZE]; /* distinct and allowed; the most promising first, between proposals */
    int pool_count;
};

kw_proposer *kw_proposer_create(kw_grid *grid, uint64_t seed)
{
    kw_proposer *proposer = calloc(1, sizeof *proposer);
    kw_model *model = kw_model_create(grid->options.axes, grid->options.axis_count);

    if (!proposer || !model) {
        free(proposer);
        kw_model_free(model);
        return NULL;
    }
    proposer->grid = grid;
    proposer->model = model;
    proposer->random = seed;
    return proposer;
}

void kw_proposer_free(kw_proposer *proposer)
{
    if (proposer)
        kw_model_free(proposer->model);
    free(proposer);
}

void kw_proposer_learn(kw_proposer *proposer, const kw_point *point, double time)
{
    kw_observations_add(&proposer->observations, point, time, &proposer->random);
}

bool kw_proposer_is_ready(const kw_proposer *proposer)
{
    int count = proposer->observations.count;
    bool warm = count >= WARM_UP_TRIALS || count > proposer->grid->options.max_trials / 4;
    return warm && kw_observations_count_timed(&proposer->observations) > 0;
}

static int below(kw_proposer *proposer, int count)
{
    return (int)kw_random_below(&proposer->random, count);
}

/* From 0 to count - 1, mostly near 0. */
static int below_favouring_first(kw_proposer *proposer, int count)
{
    return below(proposer, 1 + below(proposer, 1 + below(proposer, count)));
}

/* Changes one axis or a few: constraints often tie axes together, so that none of them can move alone. */
static kw_point mutate(kw_proposer *proposer, kw_point point)
{
    const kw_search_options *options = &proposer->grid->options;

    if (options->axis_count == 0)
        return point;
    do {
        int axis = below(proposer, options->axis_count), count = options->axes[axis].count;
        int adjacent = point.at[axis] + (below(proposer, 2) ? 1 : -1);
        bool near = options->axes[axis].ordered && adjacent >= 0 && adjacent < count && below(proposer, 2);
        point.at[axis] = near ? adjacent : (point.at[axis] + 1 + below(proposer, count > 1 ? count - 1 : 1)) % count;
    } while (below(proposer, 2));
    kw_grid_settle(proposer->grid, &point);
    return point;
}

bool kw_proposer_stray(kw_proposer *proposer, const kw_point *origin, kw_point *point)
{
    for (int i = 0; i < POOL_SIZE; i++) {
        *point = mutate(proposer, *origin);
        if (kw_grid_offers(proposer->grid, point))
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

static void rank(const kw_proposer *proposer, candidate *candidates, int count)
{
    for (int i = 0; i < count; i++)
        candidates[i].gain = kw_model_gain(proposer->model, &candidates[i].point);
    qsort(candidates, count, sizeof *candidates, by_falling_gain);
}

/* The points one axis away from `centre`; a fair sample of them if there are too many. */
static int list_neighbours(kw_proposer *proposer, const kw_point *centre, candidate *neighbours)
{
    const kw_search_options *options = &proposer->grid->options;
    int seen = 0;

    for (int axis = 0; axis < options->axis_count; axis++) {
        for (int value = 0; value < options->axes[axis].count; value++) {
            kw_point point = *centre;
            point.at[axis] = value;
            kw_grid_settle(proposer->grid, &point);
            if (kw_grid_rules_out(proposer->grid, &point))
                continue;
            int at = seen < POOL_SIZE ? seen : below(proposer, seen + 1);
            if (at < POOL_SIZE)
                neighbours[at].point = point;
            seen++;
        }
    }
    return seen < POOL_SIZE ? seen : POOL_SIZE;
}

/* The most promising neighbour of the fastest variant that still has one. */
static bool choose_neighbour(kw_proposer *proposer, kw_point *point)
{
    candidate neighbours[POOL_SIZE];
    int timed = kw_observations_count_timed(&proposer->observations), rated = 0;

    for (int leader = 0; leader < timed && leader < LEADERS && rated < POOL_SIZE; leader++) {
        int count = list_neighbours(proposer, &proposer->observations.points[leader], neighbours);
        rank(proposer, neighbours, count);
        rated += count;
        for (int i = 0; i < count; i++) {
            *point = neighbours[i].point;
            if (kw_grid_offers(proposer->grid, point))
                return true;
        }
    }
    return false;
}

static bool pool_holds(const kw_proposer *proposer, const kw_point *point)
{
    for (int i = 0; i < proposer->pool_count; i++)
        if (kw_point_equal(&proposer->pool[i].point, point))
            return true;
    return false;
}

static void prune_pool(kw_proposer *proposer)
{
    int count = 0;

    for (int i = 0; i < proposer->pool_count && count < SURVIVORS; i++)
        if (!kw_grid_rules_out(proposer->grid, &proposer->pool[i].point))
            proposer->pool[count++] = proposer->pool[i];
    proposer->pool_count = count;
}

static kw_point pick_sample(kw_proposer *proposer, int among_fastest)
{
    int timed = kw_observations_count_timed(&proposer->observations);
    return proposer->observations
        .points[below_favouring_first(proposer, timed < among_fastest ? timed : among_fastest)];
}

static void add_to_pool(kw_proposer *proposer, kw_point point)
{
    if (proposer->pool_count < POOL_SIZE && !pool_holds(proposer, &point) && kw_grid_offers(proposer->grid, &point))
        proposer->pool[proposer->pool_count++].point = point;
}

static void refill_pool(kw_proposer *proposer)
{
    prune_pool(proposer);
    int survivors = proposer->pool_count;

    /* So few survive only where little is allowed, and there the calls to `allows` are best spent near the leaders. */
    if (survivors < SURVIVORS / 2) {
        for (int i = 0; i < POOL_SIZE; i++)
            add_to_pool(proposer, mutate(proposer, mutate(proposer, pick_sample(proposer, LEADERS))));
        return;
    }
    for (int i = 0; i < (POOL_SIZE - SURVIVORS) / 3; i++) {
        add_to_pool(proposer, kw_grid_draw(proposer->grid, &proposer->random));
        add_to_pool(proposer, mutate(proposer, pick_sample(proposer, KW_MODEL_MAX_SAMPLES)));
        add_to_pool(proposer, mutate(proposer, proposer->pool[below_favouring_first(proposer, survivors)].point));
    }
}

/* The model smooths over a lone fast variant next to the best. Steps find it, but made early they crowd out exploring.
 */
static bool is_time_to_step(const kw_grid *grid)
{
    return grid->taken.count >= grid->options.max_trials - grid->options.max_trials / 3 && grid->taken.count % 2 == 0;
}

bool kw_proposer_choose(kw_proposer *proposer, const kw_point *pending, int pending_count, kw_point *point)
{
    double merits[KW_MODEL_MAX_SAMPLES];

    kw_observations_rate(&proposer->observations, merits);
    kw_model_fit(proposer->model, proposer->observations.points, merits, proposer->observations.count);
    for (int i = 0; i < pending_count; i++)
        kw_model_assume(proposer->model, &pending[i]);

    if (is_time_to_step(proposer->grid) && choose_neighbour(proposer, point))
        return true;
    refill_pool(proposer);
    if (proposer->pool_count == 0)
        return false;
    rank(proposer, proposer->pool, proposer->pool_count);
    *point = proposer->pool[0].point;
    return true;
}
