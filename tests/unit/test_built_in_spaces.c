/* Whatever the shape, the search of a built-in kernel has more to try than the default. */
#include "core/random.h"
#include "generator/nearest.h"
#include "tests/support/expect.h"

enum {
    ENOUGH = 3,
    MOST_DRAWS = 20000
};

/* Strays from the default, as a search does. */
static int count_searchable(const kw_problem *problem)
{
    const kw_space *space = problem->script->space;
    json_t *start, *found = json_object();
    kw_text reason = {0};
    uint64_t seed = 1;
    kw_error err;

    expect_ok(kw_problem_nearest(problem, NULL, NULL, &start, &err));
    for (int draw = 0; draw < MOST_DRAWS && json_object_size(found) < ENOUGH; draw++) {
        json_t *variant = json_copy(start);
        kw_text name = {0};
        for (int change = 0; change < 3; change++) {
            const kw_parameter *parameter = &space->parameters[kw_random_below(&seed, space->count)];
            if (!parameter->gate)
                kw_variant_set(variant, parameter,
                               kw_parameter_value(parameter, (int)kw_random_below(&seed, parameter->value_count)));
        }
        expect_ok(kw_problem_decline(problem, variant, true, &reason, &err));
        kw_json_append(&name, variant);
        if (reason.size == 0)
            json_object_set_new(found, kw_text_string(&name), json_true());
        kw_text_free(&name);
        json_decref(variant);
    }
    int count = (int)json_object_size(found);
    kw_text_free(&reason);
    json_decref(start);
    json_decref(found);
    return count;
}

static void pruning_leaves_variants_at_the_limits(void **state)
{
    static const char *const cases[][2] = {
        {"sparse_attention", "1x1x1"},
        {"sparse_attention", "1x16x65536"},
        {"sparse_attention", "64x128x8192"},
        {"sparse_attention", "304x16x8192"},
        {"sparse_attention", "1048576x128x65536"},
        {"sparse_attention", "4096x16x17"},
        {"sparse_attention_fp8", "64x16x2048"},
        {"sparse_attention_fp8", "512x1x65536"},
        {"sparse_attention_fp8", "300x16x16"},
        {"topk", "1x1x1"},
        {"topk", "1x1048576x4096"},
        {"topk", "67108864x1048576x4096"},
        {"topk", "300x8193"},
        {"topk_indices", "48x163840x2048"},
        {"indexer", "1x1"},
        {"indexer", "1x16384x4096"},
        {"indexer", "131072x16384x1"},
        {"indexer_paged", "rows=1,width=1,requests=true"},
        {"indexer_paged", "rows=512,width=4096,page_size=256,requests=true"},
        {"indexer_unpaged", "131072x1048576"},
    };
    kw_problem problem;
    kw_error err;

    (void)state;
    expect_ok(kw_target_parse("sm_90a", &problem.target, &err));
    for (size_t i = 0; i < KW_COUNT(cases); i++) {
        expect_ok(kw_script_open(cases[i][0], &problem.script, &err));
        expect_ok(kw_shape_parse(problem.script->signature, cases[i][1], KW_NEED_ALL, &problem.shape, &err));
        assert_int_equal(count_searchable(&problem), ENOUGH);
        kw_script_close(problem.script);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(pruning_leaves_variants_at_the_limits)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
