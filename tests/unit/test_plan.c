/* Expressions, plans, targets, and the smaller parts of core/. */
#include "core/hash.h"
#include "core/json.h"
#include "core/plan.h"
#include "core/target.h"
#include "tests/support/expect.h"

#include <lauxlib.h>
#include <string.h>

static const char signature_text[] =
    "{\"name\":\"k\",\"dimensions\":[{\"name\":\"n\",\"kind\":\"free\",\"min\":0,\"max\":9}],\"arguments\":["
    "{\"name\":\"x\",\"role\":\"output\",\"type\":\"u8\",\"align\":16,\"shape\":[\"n\"]},"
    "{\"name\":\"eps\",\"role\":\"scalar\",\"type\":\"f32\"}]}";
static const char plan_text[] =
    "{\"workspace\":[[\"*\",\"n\",3],8],\"launches\":[{\"function\":\"f\",\"grid\":[[\"cdiv\",\"n\",4],2,\"n\"],"
    "\"block\":[32,2,1],\"cluster\":[1,2,1],\"smem_bytes\":64,\"dependent\":true,"
    "\"params\":[{\"argument\":\"x\"},{\"argument\":\"eps\"},{\"region\":1},{\"i32\":\"n\"},{\"i64\":7}]}]}";

static kw_signature *signature;
static kw_error err;

/* Lua's own answer, and whether it is the true one: Lua wraps where an expression must fail. */
static bool ask_lua(lua_State *lua, const char *formula, int64_t a, int64_t b, int64_t *out)
{
    lua_settop(lua, 0);
    assert_int_equal(luaL_loadstring(lua, lua_pushfstring(lua, "local a, b = ...; return %s", formula)), LUA_OK);
    lua_pushinteger(lua, a);
    lua_pushinteger(lua, b);
    if (lua_pcall(lua, 2, 1, 0) != LUA_OK)
        return false;
    *out = lua_tointeger(lua, -1);
    return true;
}

static void expressions_agree_with_lua(void **state)
{
    static const char *const operations[][2] = {
        {"+", "a + b"},
        {"-", "a - b"},
        {"*", "a * b"},
        {"//", "a // b"},
        {"%", "a % b"},
        {"cdiv", "a // b + (a % b ~= 0 and 1 or 0)"},
        {"min", "a < b and a or b"},
        {"max", "a > b and a or b"},
    };
    static const int64_t values[] = {0,
                                     1,
                                     -1,
                                     2,
                                     -2,
                                     7,
                                     -7,
                                     21,
                                     -21,
                                     INT32_MAX,
                                     INT64_C(1) << 32,
                                     3037000500,
                                     -3037000499,
                                     INT64_MAX - 1,
                                     INT64_MAX,
                                     INT64_MIN + 1,
                                     INT64_MIN};
    const kw_symbols symbols = {2, {"a", "b"}};
    lua_State *lua = luaL_newstate();

    (void)state;
    for (size_t op = 0; op < KW_COUNT(operations); op++) {
        json_t *json = json_pack("[sss]", operations[op][0], "a", "b");
        kw_expr expr;
        expect_ok(kw_expr_parse(json, &symbols, &expr, &err));
        for (size_t i = 0; i < KW_COUNT(values) * KW_COUNT(values); i++) {
            int64_t pair[] = {values[i / KW_COUNT(values)], values[i % KW_COUNT(values)]}, got, wanted = 0;
            __int128 a = pair[0], b = pair[1], quotient = b ? a / b : 0;
            __int128 exact[] = {a + b, a - b, a * b, quotient, 0, quotient, 0, 0};
            bool defined =
                ask_lua(lua, operations[op][1], pair[0], pair[1], &wanted) && exact[op] == (int64_t)exact[op];
            assert_int_equal(kw_expr_evaluate(&expr, pair, &got), defined);
            if (defined)
                assert_int_equal(got, wanted);
        }
        kw_expr_free(&expr);
        json_decref(json);
    }
    lua_close(lua);
}

static void expressions_have_a_depth_limit(void **state)
{
    json_t *json = json_string("n");
    int64_t n = 10, sum;
    kw_expr expr;

    (void)state;
    for (int i = 0; i < KW_MAX_EXPR_DEPTH; i++)
        json = json_pack("[soi]", "+", json, 1);
    expect_ok(kw_expr_parse(json, &signature->symbols, &expr, &err));
    assert_true(kw_expr_evaluate(&expr, &n, &sum));
    assert_int_equal(sum, 42);
    kw_expr_free(&expr);
    json = json_pack("[soi]", "+", json, 1);
    expect_error(kw_expr_parse(json, &signature->symbols, &expr, &err), KW_ERROR_SCRIPT, "deeper than 32");
    kw_expr_free(&expr);
    json_decref(json);
}

static kw_status parse_edited(const char *old, const char *new, kw_plan **out)
{
    const char *at = strstr(plan_text, old);
    kw_text text = {0};

    assert_non_null(at);
    kw_text_printf(&text, "%.*s%s%s", (int)(at - plan_text), plan_text, new, at + strlen(old));
    json_t *json = json_loads(text.data, 0, NULL);
    assert_non_null(json);
    kw_status status = kw_plan_parse(json, signature, out, &err);
    json_decref(json);
    kw_text_free(&text);
    return status;
}

static void a_plan_gives_grids_and_a_workspace(void **state)
{
    static const int kinds[] = {KW_FIELD_ARGUMENT, KW_FIELD_ARGUMENT, KW_FIELD_REGION, KW_FIELD_NUMBER,
                                KW_FIELD_NUMBER};
    static const int bytes[] = {8, 4, 8, 4, 8};
    uint64_t offsets[KW_MAX_REGIONS], total;
    unsigned grid[3];
    kw_plan *plan;

    (void)state;
    expect_ok(parse_edited("", "", &plan));
    const kw_step *step = plan->steps;
    assert_true(step->dependent && step->smem_bytes.value == 64 && step->block[1] == 2 && step->cluster[1] == 2);
    assert_int_equal(step->param_count, 5);
    for (int i = 0; i < 5; i++)
        assert_true((int)step->fields[i].kind == kinds[i] && step->fields[i].bytes == bytes[i]);
    expect_ok(kw_step_grid(step, &(int64_t){101}, grid, &err));
    assert_true(grid[0] == 26 && grid[1] == 2 && grid[2] == 101);
    expect_ok(kw_plan_workspace(plan, &(int64_t){101}, offsets, &total, &err));
    assert_true(offsets[0] == 0 && offsets[1] == 512 && total == 520);

    expect_ok(kw_plan_fits(plan, &(int64_t){101}, 520, &err));
    expect_error(kw_plan_fits(plan, &(int64_t){101}, 519, &err), KW_ERROR_INPUT, "needs 520 bytes");
    expect_ok(kw_plan_fits(plan, &(int64_t){65535}, UINT64_MAX, &err));
    expect_error(kw_plan_fits(plan, &(int64_t){65536}, UINT64_MAX, &err), KW_ERROR_INPUT, "0 to 65535 on axis z");
    expect_error(kw_step_grid(step, &(int64_t){INT64_C(1) << 33}, grid, &err), KW_ERROR_INPUT, "on axis x");
    expect_error(kw_plan_fits(plan, &(int64_t){INT64_MAX}, UINT64_MAX, &err), KW_ERROR_INPUT, "workspace's size");
    expect_error(kw_plan_fits(plan, &(int64_t){-1}, UINT64_MAX, &err), KW_ERROR_INPUT, "workspace's size");
    kw_plan_free(plan);
}

static void damaged_and_newer_plans_are_refused(void **state)
{
    static const char *const edits[][2] = {
        {"{\"workspace\"", "{\"tensor_maps\":[],\"workspace\""},
        {"\"dependent\"", "\"priority\":1,\"dependent\""},
        {"{\"i64\":7}", "{\"f16\":7}"},
        {"{\"i64\":7}", "{\"i64\":7,\"i32\":7}"},
        {"{\"i64\":7}", "{\"i64\":7.5}"},
        {"{\"i32\":\"n\"}", "{\"i32\":\"m\"}"},
        {"\"eps\"", "\"y\""},
        {"{\"region\":1}", "{\"region\":2}"},
        {"{\"region\":1}", "{\"region\":\"1\"}"},
        {"[32,2,1]", "[32,0,1]"},
        {"[32,2,1]", "[32,2]"},
        {"[32,2,1]", "[4294967328,2,1]"},
        {":64", ":4294967360"},
        {":64", ":-1"},
        {"7}]}", "7}],\"params\":{}}"},
        {"{\"region\":1},{\"i32\":\"n\"},{\"i64\":7}]}]", "{\"i64\":7}]}],\"workspace\":8"},
        {"7}]}]", "7}]}],\"launches\":[]"},
    };
    kw_plan *plan;

    (void)state;
    for (size_t i = 0; i < KW_COUNT(edits); i++) {
        expect_error(parse_edited(edits[i][0], edits[i][1], &plan), KW_ERROR_SCRIPT, "");
        assert_null(plan);
    }
}

static void cubins_run_only_where_they_fit(void **state)
{
    static const struct {
        const char *target, *arch;
        bool runs;
    } cases[] = {
        {"sm_90a", "sm_90a", true},  {"sm_90a", "sm_90", true},    {"sm_89", "sm_80", true},
        {"sm_80", "sm_89", false},   {"sm_90a", "sm_80", false},   {"sm_100", "sm_90a", false},
        {"sm_103", "sm_100", true},  {"sm_103", "sm_100a", false}, {"sm_120", "sm_100", false},
        {"sm_100a", "sm_100", true}, {"sm_121a", "sm_120", true},  {"sm_121a", "sm_120a", false},
        {"sm_89", "sm_87", false},   {"sm_87", "sm_87", true},     {"sm_80", "", false},
        {"sm_80", "sm_", false},
    };
    kw_target target;
    char name[16];

    (void)state;
    for (size_t i = 0; i < KW_COUNT(cases); i++) {
        expect_ok(kw_target_parse(cases[i].target, &target, &err));
        assert_int_equal(kw_target_runs(&target, cases[i].arch), cases[i].runs);
    }
    expect_ok(kw_target_parse("SM_90A", &target, &err));
    assert_true(target.sm == 90 && target.smem_bytes == 232448);
    kw_target_name(90, name);
    assert_string_equal(name, target.arch);
    expect_error(kw_target_parse("sm90a", &target, &err), KW_ERROR_INPUT, "did you mean \"sm_90a\"?");
}

static void hashes_depend_on_where_parts_divide(void **state)
{
    kw_hash one = {0}, other = {0};

    (void)state;
    assert_string_equal(kw_hash_bytes("", 0).hex, "99aa06d3014798d86001c324468d497f");
    kw_hash_add_string(&one, "ab");
    kw_hash_add_string(&one, "c");
    kw_hash_add_string(&other, "a");
    kw_hash_add_string(&other, "bc");
    assert_string_not_equal(one.hex, other.hex);
}

static void values_are_spelt_as_typed(void **state)
{
    json_t *object = json_pack("{s:f, s:f, s:i, s:b, s:s}", "z", 0.1, "y", 32.0, "x", -3, "w", 1, "v", "xor");
    kw_text text = {0};

    (void)state;
    kw_json_append_pairs(&text, object);
    assert_string_equal(text.data, "z=0.1,y=32,x=-3,w=true,v=xor");
    kw_text_free(&text);
    json_decref(object);
}

static void a_long_message_ends_on_a_whole_character(void **state)
{
    (void)state;
    for (int width = 2037; width < 2043; width++) {
        kw_error_set(&err, KW_ERROR_INPUT, "%*s\xE2\x82\xAC\xE2\x82\xAC\xE2\x82\xAC", width, "");
        json_t *utf8 = json_string(err.message);
        assert_non_null(utf8);
        assert_string_equal(err.message + strlen(err.message) - 3, "...");
        json_decref(utf8);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expressions_agree_with_lua),
        cmocka_unit_test(expressions_have_a_depth_limit),
        cmocka_unit_test(a_plan_gives_grids_and_a_workspace),
        cmocka_unit_test(damaged_and_newer_plans_are_refused),
        cmocka_unit_test(cubins_run_only_where_they_fit),
        cmocka_unit_test(hashes_depend_on_where_parts_divide),
        cmocka_unit_test(values_are_spelt_as_typed),
        cmocka_unit_test(a_long_message_ends_on_a_whole_character),
    };
    json_t *json = json_loads(signature_text, 0, NULL);

    expect_ok(kw_signature_parse(json, &signature, &err));
    json_decref(json);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    kw_signature_free(signature);
    return failed;
}
