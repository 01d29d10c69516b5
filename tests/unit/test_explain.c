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

/* A product of 100 us, after a launch of 2 us that has one warp and spills. */
static void expect_of_product(double ceiling_us, kw_ceiling ceiling, const char *said, const char *unsaid)
{
    kw_explanation result = {
        .trial.median_ns = 102e3,
        .empty_ns = 1e3,
        .probe_ns = 20e3,
        .flops = 80e9,
        .ceiling = ceiling,
        .ceiling_ns = 1e3 * ceiling_us,
        .launch_count = 2,
        .launches = {{"prepare", .spill_bytes = 8, .ns = 2e3}, {"product", .occupancy = 0.19, .ns = 100e3}},
    };

    kw_explanation_judge(&result);
    assert_string_equal(result.limit, "compute");
    assert_non_null(strstr(result.verdict.data, said));
    assert_null(strstr(result.verdict.data, unsaid));
    kw_explanation_free(&result);
}

static void the_longest_launch_is_judged(void **state)
{
    (void)state;
    expect_of_product(0, (kw_ceiling){0}, "is product, with 98% of the time. Occupancy is 19%", "spills");
}

static void a_product_is_set_beside_the_tensor_cores_ceiling(void **state)
{
    const kw_ceiling wgmma = {"bf16", .has_warpgroups = true}, mma = {"bf16", .has_slow_instruction = true};

    (void)state;
    expect_of_product(80, wgmma, "78% of the 1000 TFLOP/s that they give on bf16", "more warps");
    expect_of_product(51, wgmma, "reaches 50% of the tensor cores' ceiling", "more warps");
    expect_of_product(51, mma, "only wgmma", "few warps");
}

static void the_ceiling_has_the_variants_operands(void **state)
{
    static const struct {
        const char *arch, *ptx, *type;
        int depth;
    } cases[] = {
        {"sm_90a", "cvt.f16.f32 a, b;\nwgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {", "bf16", 16},
        {"sm_90a", "mma.sync.aligned.m16n8k16.f32.f16.f16.f32 mma.sync.aligned.m16n8k32.s32.s8.s8.s32{", "s8", 32},
        {"sm_90a", "wgmma.mma_async.sync.aligned.m64n8k32.f32.e5m2.e4m3", "e4m3", 32},
        {"sm_80", "wmma.mma.sync.aligned.row.col.m16n16k8.f32.tf32.tf32.f32\t", "tf32", 8},
        {"sm_90a", "cvt.rn.bf16.f32 a, b; mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {", NULL, 0},
    };
    kw_ceiling ceiling;
    kw_target target;
    kw_error err;

    (void)state;
    for (size_t i = 0; i < KW_COUNT(cases); i++) {
        expect_ok(kw_target_parse(cases[i].arch, &target, &err));
        expect_ok(kw_ceiling_make(cases[i].ptx, &target, &ceiling, &err));
        assert_string_equal(ceiling.type ? ceiling.type : "", cases[i].type ? cases[i].type : "");
        assert_true(ceiling.flops == 0x1p26 * cases[i].depth * target.sm_count);
        assert_true((ceiling.cubin.code.size > 0) == (cases[i].type != NULL));
        kw_cubin_free(&ceiling.cubin);
    }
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
        cmocka_unit_test(the_longest_launch_is_judged),
        cmocka_unit_test(a_product_is_set_beside_the_tensor_cores_ceiling),
        cmocka_unit_test(the_ceiling_has_the_variants_operands),
        cmocka_unit_test(an_outlier_moves_neither_median_nor_spread),
        cmocka_unit_test(the_margin_is_both_spreads_and_at_least_one_percent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
