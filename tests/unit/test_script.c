/* The parts of the generator that `autotune emit` does not reach. tests/cli/test_generator.py has the rest. */
#include "generator/nearest.h"
#include "generator/pool.h"
#include "tests/unit/small_script.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

static kw_error err;

/* Takes over `value`. */
static void expect_pairs(json_t *value, const char *wanted)
{
    kw_text text = {0};

    kw_json_append_pairs(&text, value);
    assert_string_equal(kw_text_string(&text), wanted);
    kw_text_free(&text);
    json_decref(value);
}

static void a_variant_does_not_depend_on_those_before_it(void **state)
{
    json_t *variant = json_object();
    kw_problem problem;

    (void)state;
    expect_ok(open_small("", "//% count = (count or 0) + 1\n${count} ${target.sm}\n", &problem, &err));
    for (int i = 0; i < 3; i++) {
        kw_unit unit;
        expect_ok(kw_target_parse(i == 1 ? "sm_80" : "sm_90a", &problem.target, &err));
        expect_ok(kw_problem_generate(&problem, variant, &unit, &err));
        assert_string_equal(unit.source.data, i == 1 ? "#line 2 \"small.cu\"\n1 80\n" : "#line 2 \"small.cu\"\n1 90\n");
        kw_unit_free(&unit);
    }
    json_decref(variant);
    kw_script_close(problem.script);
}

static void the_hosts_locale_changes_nothing(void **state)
{
    static const char template[] = "//% for key in pairs({ a = 1, B = 1 }) do\n${key} ${v.x} ${'' .. 1.5}\n//% end\n";
    json_t *command = json_sprintf("localedef -i de_DE -f ISO-8859-1 %s >/dev/null 2>&1", scratch_path("de"));
    bool made = system(json_string_value(command)) == 0;
    kw_problem problem;
    kw_unit unit;

    (void)state;
    json_decref(command);
    if (!made)
        skip(); /* the system has no locale sources */
    setenv("LOCPATH", scratch_path(""), 1);
    assert_non_null(setlocale(LC_ALL, "de"));
    unsetenv("LOCPATH");
    json_t *variant = json_pack("{s:f}", "x", 0.25);
    expect_ok(open_small("", template, &problem, &err));
    expect_ok(kw_problem_generate(&problem, variant, &unit, &err));
    expect_pairs(variant, "x=0.25");
    assert_string_equal(localeconv()->decimal_point, ",");
    setlocale(LC_ALL, "C");
    assert_string_equal(unit.source.data, "#line 2 \"small.cu\"\nB 0.25 1.5\n#line 2 \"small.cu\"\na 0.25 1.5\n");
    kw_unit_free(&unit);
    kw_script_close(problem.script);
}

static void success_leaves_the_error_alone(void **state)
{
    kw_problem problem;

    (void)state;
    err = (kw_error){0};
    expect_ok(open_small("", "#include \"common/prelude.cuh\"\n", &problem, &err));
    assert_string_equal(err.message, "");
    kw_script_close(problem.script);
}

static void a_script_works_again_after_a_limit(void **state)
{
    static const char *const limits[] = {"instructions", "memory"};
    kw_problem problem;
    kw_text reason = {0};

    (void)state;
    expect_ok(
        open_small("decline = function(_, v) while v.a == 0 do end return ('x'):rep(v.a == 1 and 1 << 27 or 2) end", "",
                   &problem, &err));
    for (int a = 0; a < 2; a++) {
        json_t *bad = json_pack("{s:i}", "a", a), *good = json_pack("{s:i}", "a", 2);
        expect_error(kw_problem_decline(&problem, bad, false, &reason, &err), KW_ERROR_SCRIPT, limits[a]);
        expect_ok(kw_problem_decline(&problem, good, false, &reason, &err));
        assert_string_equal(reason.data, "xx");
        json_decref(bad);
        json_decref(good);
    }
    kw_text_free(&reason);
    kw_script_close(problem.script);
}

static void only_a_search_prunes(void **state)
{
    json_t *variant = json_object();
    kw_problem problem;
    kw_text reason = {0};

    (void)state;
    expect_ok(open_small("prune = function(_, _, bounds) return bounds.n.min .. ' to ' .. bounds.n.max end", "",
                         &problem, &err));
    expect_ok(kw_problem_decline(&problem, variant, false, &reason, &err));
    assert_int_equal(reason.size, 0);
    expect_ok(kw_problem_decline(&problem, variant, true, &reason, &err));
    assert_string_equal(reason.data, "5 to 8");
    problem.shape.values[0] = 9;
    expect_ok(kw_problem_decline(&problem, variant, true, &reason, &err));
    assert_string_equal(reason.data, "9 to 16");
    kw_text_free(&reason);
    json_decref(variant);
    kw_script_close(problem.script);
}

static void a_stale_hint_keeps_what_is_still_valid(void **state)
{
    json_t *hint = json_pack("{s:i, s:s, s:i, s:i}", "gone", 1, "b", "old", "a", 7, "c", 3), *variant;
    kw_problem problem;

    (void)state;
    expect_ok(open_small("space = { { 'a', { 1, 8 }, range = { 1, 8 } }, { 'b', { 'x', 'y' } }, { 'c', { 2, 4 } } }",
                         "", &problem, &err));
    expect_ok(kw_problem_nearest(&problem, hint, NULL, &variant, &err));
    expect_pairs(variant, "a=7,b=x,c=2");
    json_decref(hint);
    kw_script_close(problem.script);
}

static void cost_is_the_scripts_or_the_tensors(void **state)
{
    static const char *const mistakes[] = {"byte = 1", "bytes = '1'", "bytes = 0 / 0", "flops = -1", "1, 2"};
    const int64_t valid[KW_MAX_ARGS] = {[1] = 5};
    kw_problem problem;
    kw_cost cost;

    (void)state;
    expect_ok(open_small("args = { output('y', f32, { n }), input('picks', i32, { n }, { steers = true }) }, "
                         "cost = function(s, valid) return { bytes = s.n * valid.picks, flops = 3 } end",
                         "", &problem, &err));
    expect_ok(kw_problem_cost(&problem, valid, &cost, &err));
    assert_true(cost.bytes == 40 && cost.flops == 3);
    kw_script_close(problem.script);

    expect_ok(kw_script_open("tests/kernels/pick.lua", &problem.script, &err));
    expect_ok(kw_shape_parse(problem.script->signature, "rows=3,cols=5,pages=7", KW_NEED_ALL, &problem.shape, &err));
    expect_ok(kw_problem_cost(&problem, valid, &cost, &err));
    assert_true(cost.bytes == 4 * (7 * 5 + 3 + 3 * 5 + 2 * 3) && cost.flops == 0);
    kw_script_close(problem.script);

    for (size_t i = 0; i < KW_COUNT(mistakes); i++) {
        json_t *field = json_sprintf("cost = function() return { %s } end", mistakes[i]);
        expect_ok(open_small(json_string_value(field), "", &problem, &err));
        expect_error(kw_problem_cost(&problem, valid, &cost, &err), KW_ERROR_SCRIPT, "small.lua:5: this function must");
        kw_script_close(problem.script);
        json_decref(field);
    }
}

static void the_tuner_gets_plans_and_tolerances(void **state)
{
    kw_problem problem = {0};
    json_t *plan;

    (void)state;
    expect_ok(kw_target_parse("sm_90a", &problem.target, &err));
    expect_ok(kw_script_open("tests/kernels/pick.lua", &problem.script, &err));
    expect_ok(kw_shape_parse(problem.script->signature, "3", KW_NEED_ALL, &problem.shape, &err));
    expect_pairs(json_incref(json_object_get(problem.script->description.json, "tolerance")),
                 "out={\"abs\":1.0000000000000001e-5,\"by_row\":false,\"rel\":1.0000000000000001e-5},"
                 "visits={\"abs\":0.0,\"by_row\":false,\"rel\":0.0}");
    expect_ok(kw_problem_support_plan(&problem, "holes", &plan, &err));
    expect_pairs(
        json_incref(json_array_get(json_object_get(plan, "launches"), 0)),
        "block=[32,1,1],cluster=[1,1,1],dependent=false,function=make_picks,grid=[[\"cdiv\",\"rows\",32],1,1],"
        "params=[{\"argument\":\"picks\"},{\"i32\":\"rows\"},{\"i32\":\"pages\"},{\"i32\":\"rotation\"},{\"i32\":2}],"
        "smem_bytes=0");
    json_decref(plan);
    kw_script_close(problem.script);
}

static const char shared_template[] = "__device__ float y[2]; extern \"C\" __global__ void f() {\n"
                                      "  __shared__ volatile float room[${v.size}];\n"
                                      "  room[threadIdx.x] = y[0];\n"
                                      "  y[1] = room[0];\n"
                                      "}\n";

static void generate_sized(const kw_problem *problem, int size, kw_unit *out)
{
    json_t *variant = json_pack("{s:i}", "size", size);

    expect_ok(kw_problem_generate(problem, variant, out, &err));
    json_decref(variant);
}

static void identity_covers_source_plan_and_target(void **state)
{
    kw_hash hashes[5];
    kw_problem problem;

    (void)state;
    expect_ok(open_small("", shared_template, &problem, &err));
    for (int i = 0; i < 5; i++) {
        kw_unit unit;
        problem.shape.values[0] = i == 1 ? 1000 : 8; /* another bucket shares the cubin */
        expect_ok(kw_target_parse(i == 2 ? "sm_90" : "sm_90a", &problem.target, &err));
        generate_sized(&problem, i == 3 ? 33 : 32, &unit);
        if (i == 4)
            json_array_append_new(json_object_get(unit.plan, "workspace"), json_integer(4));
        expect_ok(kw_unit_identify(&unit, &hashes[i], &err));
        assert_int_equal(strcmp(hashes[i].hex, hashes[0].hex) == 0, i < 2);
        kw_unit_free(&unit);
    }
    kw_script_close(problem.script);
}

static void the_pool_gives_each_job_its_own_result(void **state)
{
    enum {
        JOBS = 12,
        BROKEN = 3,
        KEPT = 7
    };
    static kw_compile_job jobs[JOBS];
    kw_problem problem;
    kw_pool *pool;

    (void)state;
    expect_ok(open_small("", shared_template, &problem, &err));
    expect_ok(kw_pool_create(3, &pool, &err));
    kw_pool_wait(pool, &jobs[0]);
    for (int i = 0; i < JOBS; i++)
        generate_sized(&problem, i == BROKEN ? -1 : 32 + i, &jobs[i].unit);
    for (int i = 0; i < JOBS; i++)
        kw_pool_submit(pool, &jobs[i]);
    for (int i = KEPT; i < JOBS; i++)
        kw_pool_cancel(pool, &jobs[i]);
    for (int i = JOBS - 1; i >= 0; i--) {
        kw_compile_job *job = &jobs[i];
        kw_hash hash;
        kw_pool_wait(pool, job);
        err = job->error;
        if (i == BROKEN || (i >= KEPT && job->status != KW_OK)) { /* a cancelled job may have started already */
            expect_error(job->status, KW_ERROR_COMPILE, i == BROKEN ? "small.cu(2): error" : "cancelled");
            assert_null(job->cubin.code.data);
        } else {
            expect_ok(job->status);
            assert_memory_equal(job->cubin.code.data, "\177ELF", 4);
            assert_int_equal(kw_json_integer(json_object_get(job->cubin.resources, "f"), "static_smem_bytes"),
                             4 * (32 + i));
            expect_ok(kw_unit_identify(&job->unit, &hash, &err));
            assert_string_equal(job->cubin.hash.hex, hash.hex);
        }
        kw_cubin_free(&job->cubin);
        kw_unit_free(&job->unit);
    }
    kw_pool_free(pool);
    kw_script_close(problem.script);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_variant_does_not_depend_on_those_before_it),
        cmocka_unit_test(the_hosts_locale_changes_nothing),
        cmocka_unit_test(success_leaves_the_error_alone),
        cmocka_unit_test(a_script_works_again_after_a_limit),
        cmocka_unit_test(only_a_search_prunes),
        cmocka_unit_test(a_stale_hint_keeps_what_is_still_valid),
        cmocka_unit_test(cost_is_the_scripts_or_the_tensors),
        cmocka_unit_test(the_tuner_gets_plans_and_tolerances),
        cmocka_unit_test(identity_covers_source_plan_and_target),
        cmocka_unit_test(the_pool_gives_each_job_its_own_result),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
