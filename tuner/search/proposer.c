/*
 * The model can rate only a few hundred points for each proposal, so a pool of candidates evolves from one proposal to
 * the next: its most promising members survive, and the rest are replaced.
 */
#include "tuner/search/proposer.h"

#include "core/random.h"
#include "tuner/search/observations.h"

#include <math.h>
#include <stdlib.h>

enum {
    WARM_UP_TRIALS = 12,
    LEADERS = 8,     /* the fastest variants, whose surroundings get a closer look */
    POOL_SIZE = 256, /* also about the most ratings, or calls to `allows`, that one way of choosing spends */
    SURVIVORS = 32,
    LENT_CANDIDATES = 48,
    FIRST_FITS = 8, /* with borrowed trials, the model has much to learn at once */
    FIRST_STEP = 24,
    LENDERS_TRUST = 48 /* for so many trials, their exploring stands in for this search's own */
};

/* Powers of two usually suit a GPU. A value that is none has these odds, until a variant with one is nearly the best.
 */
#define UNEVEN_ODDS 0.25
#define NEARLY_BEST_MERIT 0.95

typedef struct candidate {
    kw_point point;
    double worth; /* its expected gain for its price */
} candidate;

struct kw_proposer {
    kw_grid *grid;
    kw_traits traits;
    kw_model *model;
    kw_observations observations;
    kw_points lent;
    uint64_t random;
    int fits;

    uint32_t trusted_axes; /* whose uneven values have done well */

    candidate pool[POOL_SIZE]; /* between proposals: distinct and allowed, the most promising first */
    int pool_count;
};

kw_proposer *kw_proposer_create(kw_grid *grid, uint64_t seed)
{
    kw_proposer *proposer = calloc(1, sizeof *proposer);

    if (!proposer)
        return NULL;
    kw_traits_find(grid->options.axes, grid->options.axis_count, &proposer->traits);
    if (!(proposer->model = kw_model_create(grid->options.axes, grid->options.axis_count, &proposer->traits))) {
        free(proposer);
        return NULL;
    }
    proposer->grid = grid;
    proposer->random = seed;
    return proposer;
}

void kw_proposer_free(kw_proposer *proposer)
{
    if (!proposer)
        return;
    kw_model_free(proposer->model);
    kw_points_free(&proposer->lent);
    free(proposer);
}

void kw_proposer_learn(kw_proposer *proposer, const kw_point *point, double time)
{
    kw_observations_add(&proposer->observations, point, time, &proposer->random);
}

void kw_proposer_borrow(kw_proposer *proposer, const kw_point *points, const double *times, int count)
{
    kw_observations_borrow(&proposer->observations, points, times, count);
    for (int i = 0; i < count; i++)
        if (isfinite(times[i]) && kw_points_find(&proposer->lent, &points[i]) < 0)
            kw_points_add(&proposer->lent, &points[i]);
}

void kw_proposer_trust(kw_proposer *proposer, const kw_point *point)
{
    proposer->trusted_axes |= kw_traits_find_uneven(&proposer->traits, point);
}

static double odds_of(const kw_proposer *proposer, const kw_point *point)
{
    uint32_t uneven = kw_traits_find_uneven(&proposer->traits, point) & ~proposer->trusted_axes;
    return pow(UNEVEN_ODDS, __builtin_popcount(uneven));
}

bool kw_proposer_is_ready(const kw_proposer *proposer)
{
    int count = proposer->observations.count;
    bool warm = count >= WARM_UP_TRIALS || count > proposer->grid->options.max_trials / 4;
    return proposer->observations.borrowed_count > 0 ||
           (warm && kw_observations_count_timed(&proposer->observations) > 0);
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

/* Takes about half of the values in which another point differs. Both may be far apart, and yet be fast for two
 * reasons. */
static kw_point cross(kw_proposer *proposer, kw_point point, const kw_point *other)
{
    for (int axis = 0; axis < proposer->grid->options.axis_count; axis++)
        if (below(proposer, 2))
            point.at[axis] = other->at[axis];
    kw_grid_settle(proposer->grid, &point);
    return point;
}

bool kw_proposer_stray(kw_proposer *proposer, const kw_points *origins, kw_point *point)
{
    for (int i = 0; i < POOL_SIZE && origins->count > 0; i++) {
        const kw_point *origin = &origins->items[below(proposer, 1 + below(proposer, origins->count))];
        *point = below(proposer, 4) ? mutate(proposer, *origin)
                                    : cross(proposer, *origin, &origins->items[below(proposer, origins->count)]);
        if (kw_grid_offers(proposer->grid, point))
            return true;
    }
    return false;
}

bool kw_proposer_draw(kw_proposer *proposer, kw_point *point)
{
    for (int i = 0; i < POOL_SIZE; i++) {
        *point = kw_grid_draw(proposer->grid, &proposer->random);
        if (below(proposer, 1024) < 1024 * odds_of(proposer, point) && kw_grid_offers(proposer->grid, point))
            return true;
    }
    return false;
}

static int by_falling_worth(const void *left, const void *right)
{
    const candidate *a = left, *b = right;

    if (a->worth != b->worth)
        return a->worth > b->worth ? -1 : 1;
    return memcmp(&a->point, &b->point, sizeof a->point); /* a total order, so that every qsort agrees */
}

static void rank(const kw_proposer *proposer, candidate *candidates, int count)
{
    const kw_search_options *options = &proposer->grid->options;

    for (candidate *c = candidates; c < candidates + count; c++)
        c->worth = kw_model_gain(proposer->model, &c->point) * odds_of(proposer, &c->point) /
                   (options->price ? options->price(options->user, &c->point) : 1);
    qsort(candidates, count, sizeof *candidates, by_falling_worth);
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

static bool was_taken(const kw_grid *grid, int axis, int value)
{
    for (int i = 0; i < grid->taken.count; i++)
        if (grid->taken.items[i].at[axis] == value)
            return true;
    return false;
}

/* Moves one number to the next value, if this search has not tried that at all: lenders may be wrong about it. */
static bool choose_untried_value(kw_proposer *proposer, const kw_point *leader, kw_point *point)
{
    const kw_search_options *options = &proposer->grid->options;

    for (int axis = 0; axis < options->axis_count; axis++) {
        for (int value = leader->at[axis] - 1; options->axes[axis].ordered && value <= leader->at[axis] + 1;
             value += 2) {
            if (value < 0 || value >= options->axes[axis].count || was_taken(proposer->grid, axis, value))
                continue;
            *point = *leader;
            point->at[axis] = (uint16_t)value;
            if (!kw_grid_settle(proposer->grid, point) && kw_grid_offers(proposer->grid, point))
                return true;
        }
    }
    return false;
}

/* The most promising neighbour of the first of these that still has one. */
static bool choose_neighbour(kw_proposer *proposer, const kw_point *leaders, int leader_count, kw_point *point)
{
    candidate neighbours[POOL_SIZE];
    int rated = 0;

    for (int leader = 0; leader < leader_count && leader < LEADERS && rated < POOL_SIZE; leader++) {
        int count = list_neighbours(proposer, &leaders[leader], neighbours);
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

/* From the fastest variants; or while none is timed, from the outstanding one that the model expects most of. */
static bool step(kw_proposer *proposer, const kw_point *pending, int pending_count, kw_point *point)
{
    int timed = kw_observations_count_timed(&proposer->observations), best = 0;

    if (timed > 0 && proposer->grid->options.is_open_ended &&
        choose_untried_value(proposer, proposer->observations.points, point))
        return true;
    if (timed > 0)
        return choose_neighbour(proposer, proposer->observations.points, timed, point);
    for (int i = 1; i < pending_count; i++)
        if (kw_model_predict(proposer->model, &pending[i]) > kw_model_predict(proposer->model, &pending[best]))
            best = i;
    return pending_count > 0 && choose_neighbour(proposer, &pending[best], 1, point);
}

static bool pool_holds(const kw_proposer *proposer, const kw_point *point)
{
    for (int i = 0; i < proposer->pool_count; i++)
        if (kw_point_equal(&proposer->pool[i].point, point))
            return true;
    return false;
}

/* Asking whether a point is allowed costs more than rating it, so only the most promising are asked about. */
static void prune_pool(kw_proposer *proposer)
{
    int count = 0;

    for (int i = 0; i < proposer->pool_count && count < SURVIVORS; i++)
        if (kw_grid_offers(proposer->grid, &proposer->pool[i].point))
            proposer->pool[count++] = proposer->pool[i];
    proposer->pool_count = count;
}

/* One of the fastest trials, of this problem or of the nearest lender. */
static kw_point pick_sample(kw_proposer *proposer, int among_fastest)
{
    const kw_observations *seen = &proposer->observations;
    int timed = kw_observations_count_timed(seen);
    bool is_own = timed > 0 && (seen->borrowed_count == 0 || below(proposer, 3) > 0);
    int count = is_own ? timed : seen->borrowed_count;
    int at = below_favouring_first(proposer, count < among_fastest ? count : among_fastest);

    return is_own ? seen->points[at] : seen->borrowed[at].point;
}

static void add_to_pool(kw_proposer *proposer, kw_point point)
{
    if (proposer->pool_count < POOL_SIZE && !kw_grid_rules_out(proposer->grid, &point) && !pool_holds(proposer, &point))
        proposer->pool[proposer->pool_count++].point = point;
}

static void refill_pool(kw_proposer *proposer)
{
    prune_pool(proposer);
    int survivors = proposer->pool_count;

    for (int i = 0; i < LENT_CANDIDATES && proposer->lent.count > 0; i++)
        add_to_pool(proposer, proposer->lent.items[below(proposer, proposer->lent.count)]);

    /* So few survive only where little is allowed, and there the calls to `allows` are best spent near the leaders. */
    if (survivors < SURVIVORS / 2) {
        for (int i = 0; i < POOL_SIZE; i++)
            add_to_pool(proposer, mutate(proposer, mutate(proposer, pick_sample(proposer, LEADERS))));
        return;
    }
    for (int i = 0; i < (POOL_SIZE - SURVIVORS) / 4; i++) {
        const kw_point mate = pick_sample(proposer, KW_MODEL_MAX_SAMPLES);
        add_to_pool(proposer, kw_grid_draw(proposer->grid, &proposer->random));
        add_to_pool(proposer, mutate(proposer, pick_sample(proposer, KW_MODEL_MAX_SAMPLES)));
        add_to_pool(proposer, mutate(proposer, proposer->pool[below_favouring_first(proposer, survivors)].point));
        add_to_pool(proposer, cross(proposer, pick_sample(proposer, LEADERS), &mate));
    }
}

/*
 * The model smooths over a lone fast variant next to the best. Steps find it, but made early they crowd out exploring.
 * A search that may end at any time cannot put them off.
 */
static bool is_time_to_step(const kw_proposer *proposer)
{
    const kw_grid *grid = proposer->grid;
    int first = grid->options.max_trials - grid->options.max_trials / 6;

    if (grid->options.is_open_ended)
        first = proposer->observations.borrowed_count > 0 ? 0 : FIRST_STEP;
    return grid->taken.count >= first && grid->taken.count % 2 == 0;
}

static void fit(kw_proposer *proposer)
{
    kw_sample samples[KW_MODEL_MAX_SAMPLES];
    int count = kw_observations_rate(&proposer->observations, samples);
    bool is_bold = proposer->observations.borrowed_count == 0 || proposer->observations.count >= LENDERS_TRUST;

    do
        kw_model_fit(proposer->model, samples, count, is_bold);
    while (++proposer->fits < FIRST_FITS && proposer->observations.borrowed_count > 0);
    proposer->trusted_axes = 0;
    for (int i = 0; i < count; i++)
        if (samples[i].merit >= NEARLY_BEST_MERIT)
            kw_proposer_trust(proposer, &samples[i].point);
}

bool kw_proposer_choose(kw_proposer *proposer, const kw_point *pending, int pending_count, kw_point *point)
{
    fit(proposer);
    for (int i = 0; i < pending_count; i++)
        kw_model_assume(proposer->model, &pending[i]);

    if (is_time_to_step(proposer) && step(proposer, pending, pending_count, point))
        return true;
    refill_pool(proposer);
    rank(proposer, proposer->pool, proposer->pool_count);
    prune_pool(proposer);
    if (proposer->pool_count == 0)
        return false;
    *point = proposer->pool[0].point;
    return true;
}
