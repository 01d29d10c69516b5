#include "tuner/search/grid.h"
#include "tuner/search/progress.h"

#include <limits.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

typedef double (*timer)(const kw_point *point);

typedef struct run {
    kw_points tried;
    double best;
    int widest_window;
} run;

static const kw_strategy strategies[] = {KW_STRATEGY_AUTO, KW_STRATEGY_MODEL, KW_STRATEGY_RANDOM,
                                         KW_STRATEGY_EXHAUSTIVE};

/* The even axes are ordered. */
static kw_search_options cube(int axis_count, int values, kw_strategy strategy, int max_trials)
{
    kw_search_options options = {.axis_count = axis_count, .strategy = strategy, .seed = 1, .max_trials = max_trials};

    for (int axis = 0; axis < axis_count; axis++)
        options.axes[axis] = (kw_axis){.count = values, .ordered = axis % 2 == 0};
    return options;
}

/* 1 at its best. Ordered axes slope down to position 3; the others have scattered costs, with position 2 free. */
static double bowl(const kw_point *point)
{
    double time = 1;

    for (int axis = 0; axis < 8; axis += 2) {
        time += 0.05 * (point->at[axis] - 3) * (point->at[axis] - 3);
        time += 0.05 * ((point->at[axis + 1] * 3 + 4) % 5);
    }
    return time;
}

static double always_fails(const kw_point *point)
{
    (void)point;
    return INFINITY;
}

static double flat(const kw_point *point)
{
    (void)point;
    return 7;
}

static double bowl_that_mostly_fails(const kw_point *point)
{
    return point->at[0] >= 3 && point->at[1] >= 2 ? bowl(point) : INFINITY;
}

static bool allows_even_sum(void *user, const kw_point *point)
{
    (void)user;
    return (point->at[0] + point->at[1] + point->at[2]) % 2 == 0;
}

static bool allows_one_in_200(void *calls, const kw_point *point)
{
    ++*(int *)calls;
    return kw_point_hash(point) % 200 == 0;
}

static bool allows_nothing(void *calls, const kw_point *point)
{
    (void)point;
    ++*(int *)calls;
    return false;
}

static bool allows_first_axis_only(void *user, const kw_point *point)
{
    (void)user;
    return kw_point_equal(point, &(kw_point){{point->at[0]}});
}

static kw_search *create(const kw_search_options *options)
{
    kw_search *search;

    assert_int_equal(kw_search_create(options, &search, NULL), KW_OK);
    return search;
}

/* The tuner's loop. It checks what must hold of every proposal, and frees the search. */
static run finish(kw_search *search, const kw_search_options *options, timer time_of)
{
    run r = {.best = INFINITY};
    kw_search_step step = KW_SEARCH_TRY;
    kw_point point;

    for (int reported = 0;; reported++) {
        bool was_done = step == KW_SEARCH_DONE;
        while ((step = kw_search_next(search, &point)) == KW_SEARCH_TRY) {
            assert_false(was_done);
            for (int axis = 0; axis < KW_SEARCH_MAX_AXES; axis++)
                assert_in_range(point.at[axis], 0, axis < options->axis_count ? options->axes[axis].count - 1 : 0);
            assert_true(!options->allows || options->allows(options->user, &point));
            assert_int_equal(kw_points_find(&r.tried, &point), -1);
            assert_true(kw_points_add(&r.tried, &point));
        }
        if (reported >= r.tried.count)
            break;
        r.widest_window = fmax(r.widest_window, r.tried.count - reported);
        double time = time_of(&r.tried.items[reported]);
        r.best = fmin(r.best, time);
        kw_search_report(search, &r.tried.items[reported], time);
    }
    assert_int_equal(step, KW_SEARCH_DONE);
    kw_search_free(search);
    return r;
}

/* The result keeps its count of points, but not the points. */
static run summary_of(const kw_search_options *options, timer time_of)
{
    run r = finish(create(options), options, time_of);
    int count = r.tried.count;

    kw_points_free(&r.tried);
    r.tried.count = count;
    return r;
}

static void every_strategy_covers_a_space_that_fits(void **state)
{
    (void)state;
    for (size_t i = 0; i < KW_COUNT(strategies); i++) {
        kw_search_options options = cube(3, 7, strategies[i], 172);
        options.allows = allows_even_sum;
        assert_int_equal(summary_of(&options, bowl).tried.count, 172);

        options = cube(2, 5, strategies[i], INT_MAX);
        assert_int_equal(summary_of(&options, bowl).tried.count, 25);
        options = cube(0, 0, strategies[i], 10);
        assert_int_equal(summary_of(&options, bowl).tried.count, 1);
        options = cube(4, 1, strategies[i], 10);
        assert_int_equal(summary_of(&options, bowl).tried.count, 1);
    }
}

static void the_walk_passes_each_point_of_any_size_once(void **state)
{
    (void)state;
    for (int values = 1; values <= 130; values++) {
        kw_search_options options = cube(1, values, KW_STRATEGY_RANDOM, 1000);
        options.seed = values;
        assert_int_equal(summary_of(&options, flat).tried.count, values);
    }
}

static void the_model_finds_what_random_misses(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 3; seed++) {
        kw_search_options options = cube(8, 5, KW_STRATEGY_AUTO, 120);
        options.seed = seed;
        assert_true(summary_of(&options, bowl).best < 1.06);
        assert_true(summary_of(&options, bowl_that_mostly_fails).best < 1.11);
        options.strategy = KW_STRATEGY_RANDOM;
        assert_true(summary_of(&options, bowl).best > 1.11);
    }
}

static void the_best_survives_a_run_longer_than_the_model_holds(void **state)
{
    (void)state;
    kw_search_options options = cube(8, 5, KW_STRATEGY_MODEL, 300);
    run r = finish(create(&options), &options, bowl);
    int fast_late = 0;

    assert_int_equal(r.tried.count, 300);
    assert_true(r.best == 1);
    for (int i = 250; i < r.tried.count; i++)
        fast_late += bowl(&r.tried.items[i]) < 1.3;
    assert_in_range(fast_late, 10, 50); /* about 1 point in 100 is this fast */
    kw_points_free(&r.tried);
}

static void a_seed_repeats(void **state)
{
    (void)state;
    for (size_t i = 0; i < KW_COUNT(strategies); i++) {
        kw_search_options options = cube(8, 5, strategies[i], 40);
        run runs[3];
        for (int k = 0; k < 3; k++) {
            options.seed = k / 2;
            runs[k] = finish(create(&options), &options, bowl);
        }
        assert_memory_equal(runs[0].tried.items, runs[1].tried.items, 40 * sizeof(kw_point));
        assert_int_equal(memcmp(runs[0].tried.items, runs[2].tried.items, 40 * sizeof(kw_point)) == 0,
                         strategies[i] == KW_STRATEGY_EXHAUSTIVE);
        for (int k = 0; k < 3; k++)
            kw_points_free(&runs[k].tried);
    }
}

static void the_window_follows_max_trials(void **state)
{
    static const int trials_and_window[][2] = {{1, 1}, {20, 4}, {100, 8}, {250, 20}, {5000, 24}};

    (void)state;
    for (size_t i = 0; i < KW_COUNT(trials_and_window); i++) {
        kw_search_options options = cube(8, 5, KW_STRATEGY_RANDOM, trials_and_window[i][0]);
        run r = summary_of(&options, bowl);
        assert_int_equal(r.tried.count, trials_and_window[i][0]);
        assert_int_equal(r.widest_window, trials_and_window[i][1]);
    }
}

static void the_largest_grid_is_searched(void **state)
{
    (void)state;
    for (size_t i = 0; i < KW_COUNT(strategies); i++) {
        kw_search_options options = cube(KW_SEARCH_MAX_AXES, KW_SEARCH_MAX_VALUES, strategies[i], 24);
        assert_int_equal(summary_of(&options, bowl).tried.count, 24);
    }
}

static void a_sparse_grid_costs_few_calls(void **state)
{
    (void)state;
    for (size_t i = 0; i < KW_COUNT(strategies); i++) {
        int calls = 0;
        kw_search_options options = cube(12, 6, strategies[i], 80);
        options.allows = allows_one_in_200;
        options.user = &calls;
        assert_int_equal(summary_of(&options, bowl).tried.count, 80);
        assert_in_range(calls, 80, 80 * 400);
    }
}

static void a_grid_with_nothing_allowed_ends(void **state)
{
    static const int axes_and_calls[][2] = {{3, 1000}, {12, KW_GRID_MAX_MISSES}, {30, KW_GRID_MAX_MISSES}};

    (void)state;
    for (size_t i = 0; i < KW_COUNT(axes_and_calls); i++) {
        int calls = 0;
        kw_search_options options = cube(axes_and_calls[i][0], 10, KW_STRATEGY_AUTO, 100);
        options.allows = allows_nothing;
        options.user = &calls;
        assert_int_equal(summary_of(&options, bowl).tried.count, 0);
        assert_in_range(calls, axes_and_calls[i][1], axes_and_calls[i][1] + 256); /* the walk, after a few draws */
    }
}

static void times_that_say_nothing_do_not_stop_it(void **state)
{
    (void)state;
    kw_search_options options = cube(8, 5, KW_STRATEGY_MODEL, 50);
    assert_int_equal(summary_of(&options, always_fails).tried.count, 50);
    assert_int_equal(summary_of(&options, flat).tried.count, 50);
}

static void hints_come_first_and_bad_ones_are_ignored(void **state)
{
    static const kw_point hints[] = {{{4, 0, 0}}, {{1, 0, 0}}, {{4, 0, 0}}, {{6, 0, 0}}, {{0, 0, 0, 2}}, {{1, 1, 2}}};

    (void)state;
    for (size_t i = 0; i < KW_COUNT(strategies); i++) {
        kw_search_options options = cube(3, 5, strategies[i], 10);
        options.allows = allows_even_sum;
        kw_search *search = create(&options);
        for (size_t k = 0; k < KW_COUNT(hints); k++)
            kw_search_hint(search, &hints[k]);
        run r = finish(search, &options, bowl);
        assert_int_equal(r.tried.count, 10);
        assert_int_equal(kw_points_find(&r.tried, &hints[0]), 0);
        assert_int_equal(kw_points_find(&r.tried, &hints[5]), 1);
        kw_points_free(&r.tried);
    }
}

static void a_hint_leads_to_points_that_no_draw_finds(void **state)
{
    (void)state;
    kw_search_options options = cube(12, 10, KW_STRATEGY_AUTO, 20);
    options.allows = allows_first_axis_only;
    kw_search *search = create(&options);
    kw_search_hint(search, &(kw_point){{9}});

    run r = finish(search, &options, bowl);
    assert_in_range(r.tried.count, 8, 10);
    assert_true(r.best == bowl(&(kw_point){{3}}));
    kw_points_free(&r.tried);
}

static void earlier_trials_count_once_and_are_not_repeated(void **state)
{
    (void)state;
    kw_search_options options = cube(2, 5, KW_STRATEGY_AUTO, 20);
    kw_search *search = create(&options);
    kw_search_hint(search, &(kw_point){{0, 0}});
    kw_search_report(search, &(kw_point){{5, 0}}, 1);
    for (int i = 0; i < 10; i++)
        kw_search_report(search, &(kw_point){{i % 5, 0}}, i == 0 ? NAN : i);

    run r = finish(search, &options, bowl);
    assert_int_equal(r.tried.count, 15);
    for (int i = 0; i < r.tried.count; i++)
        assert_int_not_equal(r.tried.items[i].at[1], 0);
    kw_points_free(&r.tried);
}

/* Another scale, and the first axis is at its best one position further on. */
static double bowl_next_door(const kw_point *point)
{
    kw_point moved = *point;

    moved.at[0] = point->at[0] > 0 ? point->at[0] - 1 : 0;
    return 30 * bowl(&moved);
}

static double bowl_upside_down(const kw_point *point)
{
    return 1 / bowl(point);
}

/* The best time in the bowl after a few trials, with the loan of a longer search of another space. */
static double best_after_loan(timer lender, uint64_t seed, int trials)
{
    kw_search_options options = cube(8, 5, KW_STRATEGY_MODEL, 80);
    double times[80];

    options.seed = seed;
    run lent = finish(create(&options), &options, lender);
    for (int i = 0; i < lent.tried.count; i++)
        times[i] = i % 20 == 19 ? INFINITY : lender(&lent.tried.items[i]);
    options.max_trials = trials;
    kw_search *search = create(&options);
    kw_search_borrow(search, &(kw_point){{9}}, times, 1); /* outside the grid */
    kw_search_borrow(search, lent.tried.items, times, lent.tried.count);
    run r = finish(search, &options, bowl);
    assert_int_equal(r.tried.count, trials);
    kw_points_free(&lent.tried);
    kw_points_free(&r.tried);
    return r.best;
}

static void a_like_problem_shortens_the_search_and_an_unlike_one_does_not_stop_it(void **state)
{
    double alone = 0, helped = 0;

    (void)state;
    for (uint64_t seed = 0; seed < 2; seed++) {
        kw_search_options options = cube(8, 5, KW_STRATEGY_MODEL, 16);
        options.seed = seed;
        alone += summary_of(&options, bowl).best - 1;
        helped += best_after_loan(bowl_next_door, seed, 16) - 1;
    }
    assert_true(helped < alone / 2);
    assert_true(best_after_loan(bowl_upside_down, 0, 90) < 1.16);
}

static double price_by_hash(void *user, const kw_point *point)
{
    (void)user;
    return kw_point_hash(point) % 4 == 0 ? 1 : 30;
}

static void cheap_points_are_preferred(void **state)
{
    (void)state;
    kw_search_options options = cube(8, 5, KW_STRATEGY_MODEL, 60);
    options.price = price_by_hash;
    run r = finish(create(&options), &options, bowl);
    int cheap = 0;

    for (int i = 20; i < r.tried.count; i++)
        cheap += price_by_hash(NULL, &r.tried.items[i]) == 1;
    assert_in_range(cheap, 30, 40); /* 10 by chance */
    assert_true(r.best < 1.21);
    kw_points_free(&r.tried);
}

/* The first two axes count from 1 to 24, and are at their best at 13 and 21. */
static double valley_between_powers_of_two(const kw_point *point)
{
    return 1 + 0.03 * (fabs(point->at[0] - 12.0) + fabs(point->at[1] - 20.0) + point->at[2]);
}

static void a_best_that_is_no_power_of_two_is_found(void **state)
{
    kw_search_options options = cube(3, 24, KW_STRATEGY_MODEL, 70);
    json_t *numbers = json_array();

    (void)state;
    for (int i = 1; i <= 24; i++)
        json_array_append_new(numbers, json_integer(i));
    for (int axis = 0; axis < 3; axis++)
        options.axes[axis] = (kw_axis){.count = 24, .ordered = true, .numbers = numbers};
    assert_true(summary_of(&options, valley_between_powers_of_two).best < 1.04);
    json_decref(numbers);
}

static void queued_points_follow_the_hints(void **state)
{
    const kw_point hint = {{1, 1}}, queued = {{2, 2}};
    kw_search_options options = cube(2, 5, KW_STRATEGY_AUTO, 10);
    kw_search *search = create(&options);
    kw_point first, second;

    (void)state;
    kw_search_queue(search, &queued);
    kw_search_queue(search, &hint);
    kw_search_hint(search, &hint);
    assert_int_equal(kw_search_next(search, &first), KW_SEARCH_TRY);
    assert_true(kw_search_has_wishes(search));
    assert_int_equal(kw_search_next(search, &second), KW_SEARCH_TRY);
    assert_true(kw_point_equal(&first, &hint) && kw_point_equal(&second, &queued));
    assert_int_equal(kw_search_next(search, &second), KW_SEARCH_TRY);
    assert_false(kw_point_equal(&second, &hint) || kw_search_has_wishes(search));
    kw_search_free(search);
}

/* How many trials there are before the gains count as stopped, when the nth takes first + n * step; at most 1000. */
static int trials_until_stopped(double first, double step, double weight)
{
    kw_progress progress = {0};
    int trials = 0;

    while (trials < 1000 && kw_progress_patience_left(&progress) > 0)
        kw_progress_add(&progress, first + trials++ * step, weight);
    return trials;
}

static void a_search_stops_only_when_its_gains_do(void **state)
{
    int on_a_floor = trials_until_stopped(100, 0, 1);

    (void)state;
    assert_in_range(on_a_floor, 24, 48);
    assert_in_range(trials_until_stopped(100, 5, 1), on_a_floor + 10, 100);              /* the best stands alone */
    assert_in_range(trials_until_stopped(100, 0, 0.25), 3 * on_a_floor, 4 * on_a_floor); /* trials are cheap */
    assert_in_range(trials_until_stopped(100, -0.001, 1), on_a_floor, on_a_floor + 2);   /* gains within the noise */
    assert_int_equal(trials_until_stopped(1001, -1, 0.5), 1000);
    assert_int_equal(trials_until_stopped(INFINITY, 0, 1), 1000);
}

static void assert_refused(kw_search_options options, const char *message)
{
    kw_search *search;
    kw_error err;

    assert_int_equal(kw_search_create(&options, &search, &err), KW_ERROR_INPUT);
    assert_null(search);
    assert_non_null(strstr(err.message, message));
}

static void bad_options_are_refused(void **state)
{
    (void)state;
    assert_refused(cube(2, 0, KW_STRATEGY_AUTO, 1), "0 values");
    assert_refused(cube(2, KW_SEARCH_MAX_VALUES + 1, KW_STRATEGY_AUTO, 1), "1025 values");
    assert_refused(cube(2, 2, KW_STRATEGY_AUTO, 0), "at least 1 trial");
    assert_refused(cube(2, 2, (kw_strategy)9, 1), "number 9");
    assert_refused((kw_search_options){.axis_count = KW_SEARCH_MAX_AXES + 1, .max_trials = 1}, "33 parameters");
}

static void strategies_have_names(void **state)
{
    kw_strategy strategy;
    kw_error err;

    (void)state;
    for (size_t i = 0; i < KW_COUNT(strategies); i++) {
        assert_int_equal(kw_strategy_parse(kw_strategy_name(strategies[i]), &strategy, NULL), KW_OK);
        assert_int_equal(strategy, strategies[i]);
    }
    assert_int_equal(kw_strategy_parse("Random", &strategy, NULL), KW_OK);
    assert_int_equal(kw_strategy_parse("best", &strategy, &err), KW_ERROR_INPUT);
    assert_string_equal(err.message, "there is no strategy \"best\" (strategies: auto, model, random, exhaustive)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_strategy_covers_a_space_that_fits),
        cmocka_unit_test(the_walk_passes_each_point_of_any_size_once),
        cmocka_unit_test(the_model_finds_what_random_misses),
        cmocka_unit_test(the_best_survives_a_run_longer_than_the_model_holds),
        cmocka_unit_test(a_seed_repeats),
        cmocka_unit_test(the_window_follows_max_trials),
        cmocka_unit_test(the_largest_grid_is_searched),
        cmocka_unit_test(a_sparse_grid_costs_few_calls),
        cmocka_unit_test(a_grid_with_nothing_allowed_ends),
        cmocka_unit_test(times_that_say_nothing_do_not_stop_it),
        cmocka_unit_test(hints_come_first_and_bad_ones_are_ignored),
        cmocka_unit_test(a_hint_leads_to_points_that_no_draw_finds),
        cmocka_unit_test(earlier_trials_count_once_and_are_not_repeated),
        cmocka_unit_test(a_like_problem_shortens_the_search_and_an_unlike_one_does_not_stop_it),
        cmocka_unit_test(cheap_points_are_preferred),
        cmocka_unit_test(a_best_that_is_no_power_of_two_is_found),
        cmocka_unit_test(queued_points_follow_the_hints),
        cmocka_unit_test(a_search_stops_only_when_its_gains_do),
        cmocka_unit_test(bad_options_are_refused),
        cmocka_unit_test(strategies_have_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
