/* The verdicts of autotune explain, and the statistics behind a comparison. */
#include "tests/support/expect.h"

#include "tuner/explain.h"
#include "tuner/trials/statistics.h"

#include <string.h>

/* An empty launch takes 1 us throughout. `said` must be in the verdict, and `unsaid` must not. */
static void expect_verdict(double median_us, double probe_us, double occupancy, int spill_bytes, const char *limit,
                           const char *said, const char *unsaid)
{
    kw_explanation result = {
        .trial.median_ns = 1e3 * median_us,
        .empty_ns = 1e3,
        .probe_ns = 1e3 * probe_us,
        .launch_count = 2,
        .launches = {{.occupancy = occupancy}, {.spill_bytes = spill_bytes}},
    };

    kw_explanation_judge(&result);
    assert_string_equal(result.limit, limit);
    assert_non_null(strstr(result.verdict.data, said));
    assert_null(strstr(result.verdict.data, unsaid));
    kw_explanation_free(&result);
}

static void a_tiny_call_is_limited_by_its_launch(void **state)
{
    (void)state;
    expect_verdict(2, 1.9, 0.01, 0, "launch", "an empty kernel takes 50% as long", "more warps");
}

static void low_occupancy_at_the_floor_is_no_problem(void **state)
{
    (void)state;
    expect_verdict(50, 40, 0.06, 0, "memory", "low occupancy (6%) is not a problem", "more warps");
    expect_verdict(38, 40, 0.06, 64, "memory", "at the floor", "spills");
    expect_verdict(50, 40, 0.75, 0, "memory", "80% as long", "occupancy");
}

static void a_small_fixed_gap_is_latency(void **state)
{
    (void)state;
    expect_verdict(7, 3, 0.06, 0, "latency", "4.00 us more", "more warps");
}

static void a_large_gap_is_the_kernels_own_work(void **state)
{
    (void)state;
    expect_verdict(51, 40, 0.06, 0, "compute", "more warps", "spills");
    expect_verdict(80, 40, 0.06, 64, "compute", "spills 64 bytes", "more warps");
    expect_verdict(80, 40, 0.5, 0, "compute", "2.00 times", "more warps");
}

static void an_outlier_moves_neither_median_nor_spread(void **state)
{
    const kw_samples samples = {5, {12, 900, 10, 13, 11}};

    (void)state;
    assert_true(kw_samples_median(&samples) == 12 && kw_samples_spread(&samples) == 2);
}

static void the_margin_is_both_spreads_and_at_least_one_percent(void **state)
{
    const kw_trial steady = {.median_ns = 1000, .spread_ns = 1}, noisy = {.median_ns = 990, .spread_ns = 40};

    (void)state;
    assert_true(kw_trial_margin_ns(&steady, &steady) == 10);
    assert_true(kw_trial_margin_ns(&steady, &noisy) == 41);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tiny_call_is_limited_by_its_launch),
        cmocka_unit_test(low_occupancy_at_the_floor_is_no_problem),
        cmocka_unit_test(a_small_fixed_gap_is_latency),
        cmocka_unit_test(a_large_gap_is_the_kernels_own_work),
        cmocka_unit_test(an_outlier_moves_neither_median_nor_spread),
        cmocka_unit_test(the_margin_is_both_spreads_and_at_least_one_percent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
