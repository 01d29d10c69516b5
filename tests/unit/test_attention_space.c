/* Whatever the shape, the search of sparse attention has more to try than the default. */
#include "core/random.h"
#include "generator/script.h"
#include "tests/support/expect.h"

enum {
    ENOUGH = 3,
    MOST_DRAWS = 200000
};

static int count_searchable(const kw_problem *problem)
{
    const json_t *space = problem->script->space;
    json_t *variant = json_object();
    kw_text reason = {0};
    uint64_t seed = 1;
    int found = 0;
    kw_error err;

    for (int draw = 0; draw < MOST_DRAWS && found < ENOUGH; draw++) {
        for (size_t i = 0; i < json_array_size(space); i++) {
            const json_t *values = kw_space_values(space, i);
            json_object_set(variant, kw_space_name(space, i),
                            json_array_get(values, kw_random_below(&seed, json_array_size(values))));
        }
        expect_ok(kw_problem_decline(problem, variant, true, &reason, &err));
        found += reason.size == 0;
    }
    kw_text_free(&reason);
    json_decref(variant);
    return found;
}

static void pruning_leaves_variants_at_the_limits(void **state)
{
    static const char *const shapes[] = {"1x1x1",       "1x16x65536",        "64x128x8192",
                                         "304x16x8192", "1048576x128x65536", "4096x16x17"};
    kw_problem problem;
    kw_error err;

    (void)state;
    expect_ok(kw_script_open("sparse_attention", &problem.script, &err));
    expect_ok(kw_target_parse("sm_90a", &problem.target, &err));
    for (size_t i = 0; i < KW_COUNT(shapes); i++) {
        expect_ok(kw_shape_parse(problem.script->signature, shapes[i], KW_NEED_ALL, &problem.shape, &err));
        assert_int_equal(count_searchable(&problem), ENOUGH);
    }
    kw_script_close(problem.script);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(pruning_leaves_variants_at_the_limits)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
