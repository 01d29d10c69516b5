#include "tuner/search/search.h"

#include "core/names.h"
#include "core/random.h"
#include "tuner/search/model.h"
#include "tuner/search/proposer.h"

#include <math.h>
#include <stdlib.h>

enum {
    MIN_WINDOW = 4,
    MAX_USUAL_WINDOW = 24,
    TRIALS_PER_WINDOW_SLOT = 12,
    /* When every variant is going to be tried the order matters only early on, in case the run is cut short. */
    GUIDED_BEFORE_WALK = 128
};

/* Points that the caller asked for. */
typedef struct wishes {
    kw_points points;
    int used;
} wishes;

struct kw_search {
    kw_grid grid;
    kw_proposer *proposer; /* NULL when the walk alone chooses */
    wishes hints, queued;
    kw_point pending[KW_SEARCH_MAX_WINDOW]; /* oldest first */
    int pending_count, window;
    bool walk_considered;
    bool exhausted; /* DONE was given for want of points; only a hint reopens the search */
    bool out_of_memory;
};

static const char *const strategy_names[] = {
    [KW_STRATEGY_AUTO] = "auto",
    [KW_STRATEGY_MODEL] = "model",
    [KW_STRATEGY_RANDOM] = "random",
    [KW_STRATEGY_EXHAUSTIVE] = "exhaustive",
};

const char *kw_strategy_name(kw_strategy strategy)
{
    return (size_t)strategy < KW_COUNT(strategy_names) ? strategy_names[strategy] : "unknown";
}

kw_status kw_strategy_parse(const char *name, kw_strategy *out, kw_error *err)
{
    int position = kw_names_find(name, strategy_names, KW_COUNT(strategy_names));

    if (position >= 0) {
        *out = (kw_strategy)position;
        return KW_OK;
    }
    kw_text names = {0};
    for (size_t i = 0; i < KW_COUNT(strategy_names); i++)
        kw_text_printf(&names, "%s%s", i > 0 ? ", " : "", strategy_names[i]);
    kw_error_set(err, KW_ERROR_INPUT, "there is no strategy \"%s\" (strategies: %s)", name, kw_text_string(&names));
    kw_text_free(&names);
    return KW_ERROR_INPUT;
}

static kw_status check_options(const kw_search_options *options, kw_error *err)
{
    if (options->axis_count < 0 || options->axis_count > KW_SEARCH_MAX_AXES)
        return kw_fail(err, KW_ERROR_INPUT, "the space has %d parameters; a search takes 0 to %d", options->axis_count,
                       KW_SEARCH_MAX_AXES);
    for (int axis = 0; axis < options->axis_count; axis++)
        if (options->axes[axis].count < 1 || options->axes[axis].count > KW_SEARCH_MAX_VALUES)
            return kw_fail(err, KW_ERROR_INPUT, "parameter %d has %d values; a search takes 1 to %d", axis + 1,
                           options->axes[axis].count, KW_SEARCH_MAX_VALUES);
    if ((size_t)options->strategy >= KW_COUNT(strategy_names))
        return kw_fail(err, KW_ERROR_INPUT, "there is no strategy number %d", (int)options->strategy);
    if (options->max_trials < 1)
        return kw_fail(err, KW_ERROR_INPUT, "a search needs at least 1 trial, not %d", options->max_trials);
    return KW_OK;
}

static int window_for(const kw_search_options *options)
{
    if (options->window > 0)
        return options->window < KW_SEARCH_MAX_WINDOW ? options->window : KW_SEARCH_MAX_WINDOW;
    int usual = options->max_trials / TRIALS_PER_WINDOW_SLOT;
    return usual < MIN_WINDOW ? MIN_WINDOW : usual < MAX_USUAL_WINDOW ? usual : MAX_USUAL_WINDOW;
}

kw_status kw_search_create(const kw_search_options *options, kw_search **out, kw_error *err)
{
    *out = NULL;
    KW_TRY(check_options(options, err));
    kw_search *search = calloc(1, sizeof *search);
    if (!search)
        return kw_fail_memory(err);

    uint64_t seed = options->strategy == KW_STRATEGY_EXHAUSTIVE ? 0 : options->seed;
    kw_grid_init(&search->grid, options, kw_random_next(&seed));
    if (kw_strategy_learns(options->strategy)) {
        search->proposer = kw_proposer_create(&search->grid, kw_random_next(&seed));
        if (!search->proposer) {
            kw_search_free(search);
            return kw_fail_memory(err);
        }
    }
    search->window = window_for(options);
    *out = search;
    return KW_OK;
}

void kw_search_free(kw_search *search)
{
    if (!search)
        return;
    kw_proposer_free(search->proposer);
    kw_points_free(&search->hints.points);
    kw_points_free(&search->queued.points);
    kw_grid_free(&search->grid);
    free(search);
}

kw_point kw_search_settle(const kw_search *search, kw_point point)
{
    kw_grid_settle(&search->grid, &point);
    return point;
}

static void add_wish(kw_search *search, wishes *list, const kw_point *given)
{
    const kw_point settled = kw_search_settle(search, *given), *point = &settled;

    if (kw_grid_contains(&search->grid, point) && kw_points_find(&list->points, point) < 0 &&
        kw_grid_offers(&search->grid, point) && !kw_points_add(&list->points, point))
        search->out_of_memory = true;
}

void kw_search_hint(kw_search *search, const kw_point *given)
{
    add_wish(search, &search->hints, given);
    if (search->proposer && kw_grid_contains(&search->grid, given))
        kw_proposer_trust(search->proposer, given);
}

void kw_search_queue(kw_search *search, const kw_point *given)
{
    add_wish(search, &search->queued, given);
}

bool kw_search_has_wishes(const kw_search *search)
{
    return search->hints.used < search->hints.points.count || search->queued.used < search->queued.points.count;
}

void kw_search_borrow(kw_search *search, const kw_point *points, const double *times, int count)
{
    for (int i = 0; i < count; i++)
        if (!kw_grid_contains(&search->grid, &points[i]))
            return;
    if (search->proposer)
        kw_proposer_borrow(search->proposer, points, times, count);
}

static bool choose_wish(kw_search *search, wishes *list, kw_point *point)
{
    while (list->used < list->points.count) {
        *point = list->points.items[list->used++];
        if (kw_points_find(&search->grid.taken, point) < 0)
            return true;
    }
    return false;
}

/* Dropping the proposer saves only CPU time: left to itself, it also reaches every point. */
static void consider_walking(kw_search *search)
{
    const kw_grid *grid = &search->grid;

    if (grid->options.strategy != KW_STRATEGY_AUTO || search->walk_considered || grid->taken.count < GUIDED_BEFORE_WALK)
        return;
    search->walk_considered = true;
    if (kw_grid_fits(grid, grid->options.max_trials)) {
        kw_proposer_free(search->proposer);
        search->proposer = NULL;
    }
}

/* Until the model can speak, two trials in three stay near the hints, which are the best guess there is. */
static bool choose_guided(kw_search *search, kw_point *point)
{
    if (kw_proposer_is_ready(search->proposer))
        return kw_proposer_choose(search->proposer, search->pending, search->pending_count, point);
    return (search->grid.taken.count % 3 != 0 && kw_proposer_stray(search->proposer, &search->hints.points, point)) ||
           kw_proposer_draw(search->proposer, point);
}

/* Every point that the walk finds is proposed, so nothing that it passed is left when it ends. */
static bool choose(kw_search *search, kw_point *point)
{
    if (choose_wish(search, &search->hints, point) || choose_wish(search, &search->queued, point)) {
        search->exhausted = false;
        return true;
    }
    if (search->exhausted)
        return false;
    consider_walking(search);
    if (!search->proposer)
        return kw_grid_walk(&search->grid, point);
    return choose_guided(search, point) || kw_grid_walk(&search->grid, point) ||
           kw_proposer_stray(search->proposer, &search->hints.points, point);
}

static bool take(kw_search *search, const kw_point *point)
{
    if (!kw_points_add(&search->grid.taken, point))
        search->out_of_memory = true;
    return !search->out_of_memory;
}

kw_search_step kw_search_next(kw_search *search, kw_point *point)
{
    if (search->out_of_memory || search->grid.taken.count >= search->grid.options.max_trials)
        return KW_SEARCH_DONE;
    if (search->pending_count == search->window)
        return KW_SEARCH_WAIT;
    if (!choose(search, point)) {
        /* An outstanding result can still lead the proposer to points that the walk gave up on. */
        if (search->proposer && search->pending_count > 0 && !search->exhausted)
            return KW_SEARCH_WAIT;
        search->exhausted = true;
        return KW_SEARCH_DONE;
    }
    if (!take(search, point))
        return KW_SEARCH_DONE;
    search->pending[search->pending_count++] = *point;
    return KW_SEARCH_TRY;
}

static bool remove_pending(kw_search *search, const kw_point *point)
{
    for (int i = 0; i < search->pending_count; i++) {
        if (kw_point_equal(&search->pending[i], point)) {
            search->pending_count--;
            memmove(&search->pending[i], &search->pending[i + 1], (search->pending_count - i) * sizeof *point);
            return true;
        }
    }
    return false;
}

void kw_search_report(kw_search *search, const kw_point *point, double time)
{
    if (!remove_pending(search, point)) {
        bool is_new = kw_grid_contains(&search->grid, point) && kw_points_find(&search->grid.taken, point) < 0;
        if (!is_new || !take(search, point))
            return;
    }
    if (search->proposer)
        kw_proposer_learn(search->proposer, point, time > 0 ? time : INFINITY); /* this way round, NaN is a failure */
}
