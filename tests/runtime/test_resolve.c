#include "cache/store.h"
#include "tests/support/device.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static kw_error err;
static kw_runtime *runtime;
static const char *database;

static int open_fresh(void **state)
{
    static int count;
    char name[32];

    (void)state;
    snprintf(name, sizeof name, "%d.db", count++);
    database = scratch_path(name);
    return kw_runtime_open(&(kw_runtime_options){.size = sizeof(kw_runtime_options), .database = database}, &runtime,
                           &err);
}

static int close_runtime(void **state)
{
    (void)state;
    kw_runtime_close(runtime);
    return 0;
}

#define OPTIONS(...) (&(kw_resolve_options){.size = sizeof(kw_resolve_options), __VA_ARGS__})

/* Resolves 20 rows, checks where the variant came from, and that it runs. */
static const kw_kernel_info *expect_origin(const kw_resolve_options *options, kw_origin origin, const char *variant)
{
    const kw_kernel *kernel;
    pick p;

    expect_ok(kw_kernel_resolve(runtime, PICK, "rows=20", options, &kernel, &err));
    const kw_kernel_info *info = kw_kernel_describe(kernel);
    assert_int_equal(info->origin, origin);
    assert_non_null(strstr(info->variant, variant));
    assert_string_equal(info->key, "rows=17..32,cols=8");
    pick_open(&p, kernel, 20, 2, 1);
    expect_ok(kw_call_launch(&p.call, NULL, &err));
    assert_true(pick_is_right(&p, 1));
    pick_close(&p);
    return info;
}

static void damage(const char *change)
{
    kw_store *store;

    expect_ok(kw_store_open(database, KW_ACCESS_WRITE, &store, &err));
    expect_ok(kw_sql_script(store->db, change, &err));
    kw_store_close(store);
}

static void a_named_variant_goes_before_any_other(void **state)
{
    const kw_kernel *kernel;

    (void)state;
    store_winner(database, PICK, "rows=20", "threads=256", "default", NULL);
    expect_origin(OPTIONS(.variant = "threads=32"), KW_ORIGIN_COMPILED, "threads=32");
    expect_origin(OPTIONS(.variant = ""), KW_ORIGIN_WINNER, "threads=256");
    assert_int_equal(kw_kernel_resolve(runtime, "pick", "rows=20", OPTIONS(.variant = "threads=32"), &kernel, &err),
                     KW_ERROR_INPUT);
    assert_non_null(strstr(err.message, "the script's path"));
}

static void each_origin_gives_way_to_a_better_one(void **state)
{
    (void)state;
    expect_origin(NULL, KW_ORIGIN_COMPILED, "threads=64");
    store_winner(database, PICK, "rows=200", "threads=256", "default", NULL);
    expect_origin(NULL, KW_ORIGIN_COMPILED, "threads=64");
    expect_origin(OPTIONS(.forbid = KW_ORIGIN_COMPILED), KW_ORIGIN_NEIGHBOUR, "threads=256");
    store_winner(database, PICK, "rows=16", "threads=32", "default", NULL);
    store_winner(database, PICK, "rows=32,cols=4", "threads=512", "default", NULL); /* another series */
    expect_origin(NULL, KW_ORIGIN_NEIGHBOUR, "threads=32");
    store_build(database, PICK, "rows=20", "threads=96", "sm_75"); /* cannot run here */
    expect_origin(NULL, KW_ORIGIN_NEIGHBOUR, "threads=32");
    store_build(database, PICK, "rows=20", "threads=160", NULL);
    expect_origin(NULL, KW_ORIGIN_UNTIMED, "threads=160");
    store_winner(database, PICK, "rows=20", "threads=192", "default", "Another GPU");
    expect_origin(NULL, KW_ORIGIN_UNTIMED, "threads=192");
    store_winner(database, PICK, "rows=32", "threads=128", "default", NULL);
    expect_origin(NULL, KW_ORIGIN_WINNER, "threads=128");

    expect_origin(OPTIONS(.forbid = KW_ORIGIN_WINNER | KW_ORIGIN_UNTIMED), KW_ORIGIN_NEIGHBOUR, "threads=32");
}

static void a_profile_falls_back_to_the_default_only(void **state)
{
    (void)state;
    store_winner(database, PICK, "rows=20", "threads=32", "short; 'rows'", NULL);
    expect_origin(NULL, KW_ORIGIN_COMPILED, "threads=64");
    store_winner(database, PICK, "rows=20", "threads=128", "default", NULL);
    assert_string_equal(expect_origin(OPTIONS(.profile = "short; 'rows'"), KW_ORIGIN_WINNER, "threads=32")->profile,
                        "short; 'rows'");
    assert_string_equal(expect_origin(OPTIONS(.profile = "other"), KW_ORIGIN_WINNER, "threads=128")->profile,
                        "default");
}

static void fallbacks_can_be_forbidden(void **state)
{
    const kw_kernel *kernel;

    (void)state;
    store_build(database, PICK, "rows=20", "", NULL);
    expect_error(kw_kernel_resolve(runtime, PICK, "rows=20", OPTIONS(.forbid = KW_FALLBACKS), &kernel, &err),
                 KW_ERROR_NOT_FOUND, "no winner for pick rows=17..32,cols=8");
    assert_null(kernel);
    expect_error(kw_kernel_resolve(runtime, PICK, "rows=2", OPTIONS(.forbid = KW_ORIGIN_COMPILED), &kernel, &err),
                 KW_ERROR_NOT_FOUND, "run autotune");
}

static void a_neighbour_past_the_workspace_cap_is_passed_over(void **state)
{
    (void)state;
    store_winner(database, PICK, "rows=16", "threads=32", "default", NULL);
    expect_origin(OPTIONS(.max_borrowed_workspace_bytes = 1024), KW_ORIGIN_NEIGHBOUR, "threads=32");
    const kw_kernel_info *info =
        expect_origin(OPTIONS(.max_borrowed_workspace_bytes = 1023), KW_ORIGIN_COMPILED, "threads=64");
    assert_non_null(strstr(info->passed_over, "needs 1024 bytes of workspace"));
}

static void nothing_damaged_is_loaded(void **state)
{
    const kw_kernel *kernel;

    (void)state;
    store_winner(database, PICK, "rows=20", "threads=128", "default", NULL);
    damage("UPDATE cubin SET code = substr(code, 1, length(code) - 1)");
    expect_error(kw_kernel_resolve(runtime, PICK, "rows=20", OPTIONS(.forbid = KW_FALLBACKS), &kernel, &err),
                 KW_ERROR_NOT_FOUND, "damaged");
    assert_non_null(strstr(expect_origin(NULL, KW_ORIGIN_COMPILED, "threads=128")->passed_over, "damaged"));
}

static void a_damaged_signature_is_not_used(void **state)
{
    const kw_kernel *kernel;

    (void)state;
    store_winner(database, PICK, "rows=20", "threads=128", "default", NULL);
    damage("UPDATE revision SET signature = replace(signature, '\"default\":2', '\"default\":3')");
    expect_error(kw_kernel_resolve(runtime, "pick", "rows=20", NULL, &kernel, &err), KW_ERROR_DATABASE,
                 "signature of pick");
    expect_origin(NULL, KW_ORIGIN_WINNER, "threads=128"); /* the script has its own */
}

static void a_miss_compiles_the_shipped_winner_of_its_profile(void **state)
{
    static const char *const wanted[][2] = {
        {"default", "threads=256,slack=1"}, {"first", "threads=128,slack=1"}, {"other", "threads=256,slack=1"}};
    const kw_kernel *kernel;

    (void)state;
    for (size_t i = 0; i < KW_COUNT(wanted); i++) {
        expect_ok(kw_kernel_resolve(runtime, PICK, "rows=20,cols=12", OPTIONS(.profile = wanted[i][0]), &kernel, &err));
        assert_int_equal(kw_kernel_describe(kernel)->origin, KW_ORIGIN_COMPILED);
        const char *variant = kw_kernel_describe(kernel)->variant;
        kw_device device;
        CUdevice handle;
        expect_ok(kw_device_find(0, &handle, &err));
        expect_ok(kw_device_describe(handle, &device, &err));
        if (strcmp(device.name, "Stand-in GPU") == 0) /* the made-up winners are its */
            assert_string_equal(variant, wanted[i][1]);
    }
}

static void an_older_revision_is_only_a_hint(void **state)
{
    (void)state;
    store_winner(database, PICK, "rows=20", "threads=256", "default", NULL);
    damage("UPDATE revision SET hash = 'older'");
    expect_origin(NULL, KW_ORIGIN_COMPILED, "threads=256");
}

static void a_stored_kernel_is_found_by_name_and_by_key(void **state)
{
    const kw_kernel *by_path, *by_name, *by_key;
    const char *json;

    (void)state;
    expect_error(kw_kernel_resolve(runtime, "pick", "20", NULL, &by_name, &err), KW_ERROR_NOT_FOUND,
                 "no kernel \"pick\"");
    store_winner(database, PICK, "rows=20", "", "default", NULL);
    expect_ok(kw_kernel_resolve(runtime, PICK, "20", NULL, &by_path, &err));
    expect_ok(kw_kernel_resolve(runtime, "pick", " ROWS = 31 ", NULL, &by_name, &err));
    expect_ok(kw_kernel_resolve(runtime, "pick", kw_kernel_describe(by_path)->key, NULL, &by_key, &err));
    assert_ptr_equal(by_name, by_path);
    assert_ptr_equal(by_key, by_path);
    expect_ok(kw_runtime_signature(runtime, "pick", &json, &err));
    assert_non_null(strstr(json, kw_kernel_describe(by_path)->revision));
    expect_error(kw_runtime_signature(runtime, NULL, &json, &err), KW_ERROR_INPUT, "null");
    assert_null(json);
    expect_error(kw_kernel_resolve(runtime, "pick", "row=3", NULL, &by_name, &err), KW_ERROR_INPUT,
                 "did you mean \"rows\"");
}

static void a_miss_is_compiled_once_without_the_databases_help(void **state)
{
    kw_store *store;
    int64_t cubins;

    (void)state;
    const kw_kernel_info *first = expect_origin(NULL, KW_ORIGIN_COMPILED, "threads=64");
    damage("DELETE FROM cubin");
    assert_ptr_equal(expect_origin(NULL, KW_ORIGIN_COMPILED, "threads=64"), first);
    expect_ok(kw_store_open(database, KW_ACCESS_READ, &store, &err));
    expect_ok(kw_sql_id(store->db, "SELECT count(*) AS id FROM cubin", json_array(), &cubins, &err));
    assert_int_equal(cubins, 0); /* a second compile would have stored it again */
    kw_store_close(store);
}

static void a_miss_does_not_spoil_a_capture(void **state)
{
    const kw_kernel *kernel;
    CUstream stream;
    CUgraph graph;

    (void)state;
    assert_int_equal(kw_cu.StreamCreate(&stream, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
    assert_int_equal(kw_cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    expect_ok(kw_kernel_resolve(runtime, PICK, "rows=20", NULL, &kernel, &err));
    assert_int_equal(kw_cu.StreamEndCapture(stream, &graph), CUDA_SUCCESS);
    kw_cu.GraphDestroy(graph);
    kw_cu.StreamDestroy(stream);
}

static void options_of_other_releases_are_understood(void **state)
{
    struct {
        kw_resolve_options known;
        long later;
    } newer = {{.size = sizeof newer}, 0};
    const kw_kernel *kernel;
    kw_runtime *other;

    (void)state;
    expect_origin(&newer.known, KW_ORIGIN_COMPILED, "threads");
    newer.later = 1;
    expect_error(kw_kernel_resolve(runtime, PICK, "20", &newer.known, &kernel, &err), KW_ERROR_INPUT, "upgrade");
    expect_origin(&(kw_resolve_options){.size = offsetof(kw_resolve_options, forbid), .forbid = ~0u},
                  KW_ORIGIN_COMPILED, "threads");
    expect_error(kw_kernel_resolve(runtime, PICK, "20", &(kw_resolve_options){0}, &kernel, &err), KW_ERROR_INPUT,
                 "size field");
    expect_error(kw_kernel_resolve(runtime, PICK, "20", OPTIONS(.has_device = 1, .device = 99), &kernel, &err),
                 KW_ERROR_NO_GPU, "no GPU 99");
    expect_error(kw_kernel_resolve(runtime, NULL, "20", NULL, &kernel, &err), KW_ERROR_INPUT, "null");

    const kw_runtime_options read_only = {sizeof read_only, scratch_path("absent.db"), 1, NULL};
    expect_error(kw_runtime_open(&read_only, &other, &err), KW_ERROR_NOT_FOUND, "absent.db");
    assert_int_not_equal(access(read_only.database, F_OK), 0);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, open_fresh, close_runtime)
    const struct CMUnitTest tests[] = {
        TEST(each_origin_gives_way_to_a_better_one),
        TEST(a_named_variant_goes_before_any_other),
        TEST(a_profile_falls_back_to_the_default_only),
        TEST(fallbacks_can_be_forbidden),
        TEST(a_neighbour_past_the_workspace_cap_is_passed_over),
        TEST(nothing_damaged_is_loaded),
        TEST(a_damaged_signature_is_not_used),
        TEST(a_miss_compiles_the_shipped_winner_of_its_profile),
        TEST(an_older_revision_is_only_a_hint),
        TEST(a_stored_kernel_is_found_by_name_and_by_key),
        TEST(a_miss_is_compiled_once_without_the_databases_help),
        TEST(a_miss_does_not_spoil_a_capture),
        TEST(options_of_other_releases_are_understood),
    };

    device_enter(0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
