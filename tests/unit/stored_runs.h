/* A small kernel, a device and made-up trials, for the tests of cache/. */
#ifndef KW_TESTS_STORED_RUNS_H
#define KW_TESTS_STORED_RUNS_H

#include "cache/runs.h"
#include "tests/support/expect.h"

#include <string.h>

static const kw_device test_device = {.name = "Test GPU", .target = {.arch = "sm_90a", .sm = 90, .sm_count = 132}};
static kw_error err;

/* A run at rows=`rows`,cols=4. */
static inline kw_run make_run(const char *revision, int64_t rows)
{
    static kw_signature *signature;

    if (!signature) {
        json_t *json = json_pack("{s:s, s:[{s:s, s:s, s:i, s:i}, {s:s, s:s, s:i, s:i}], s:[]}", "name", "norm",
                                 "dimensions", "name", "rows", "kind", "bucket", "min", 1, "max", 999, "name", "cols",
                                 "kind", "fixed", "min", 1, "max", 999, "arguments");
        expect_ok(kw_signature_parse(json, &signature, &err));
        json_decref(json);
    }
    return (kw_run){
        {signature, revision, {{rows, 4}}}, &test_device, "default", "cold", "random", "tune", 640, .checks = "checks"};
}

/* The variant {"n": n}, which takes 1000 + n ns. Its code is `size` bytes that follow from n. */
static inline kw_trial make_trial(int n, size_t size)
{
    kw_trial trial = {.variant = json_pack("{s:i}", "n", n), .median_ns = 1000 + n, .spread_ns = 0.5};

    trial.cubin = (kw_cubin){.hash = kw_hash_bytes(&n, sizeof n), .arch = "sm_90a"};
    trial.cubin.plan = json_pack("{s:[i]}", "workspace", n);
    trial.cubin.resources = json_pack("{s:{s:i}}", "f", "registers", 32);
    char *code = kw_text_grow(&trial.cubin.code, size);
    for (size_t i = 0; code && i < size; i++)
        code[i] = (char)(i * 7 + i / 251 * (size_t)n);
    return trial;
}

static inline kw_status start_run(kw_store *store, kw_run *run)
{
    json_t *settings = json_object();
    kw_status status = kw_run_start(store, run, settings, &err);

    json_decref(settings);
    return status;
}

static inline kw_status add_trial(kw_store *store, kw_run *run, const char *stage, int n, size_t size)
{
    kw_trial trial = make_trial(n, size);
    kw_status status = kw_run_add_trial(store, run, stage, &trial, &err);

    kw_trial_free(&trial);
    return status;
}

static inline void expect_cubin(kw_store *store, int n, size_t size)
{
    kw_trial wanted = make_trial(n, size);
    kw_cubin got;

    expect_ok(kw_cubins_read(store, wanted.cubin.hash.hex, &got, &err));
    assert_string_equal(got.arch, "sm_90a");
    assert_int_equal(got.code.size, size);
    assert_memory_equal(got.code.data, wanted.cubin.code.data, size);
    assert_true(json_equal(got.plan, wanted.cubin.plan) && json_equal(got.resources, wanted.cubin.resources));
    kw_cubin_free(&got);
    kw_trial_free(&wanted);
}

/* For a query with one column, named id. */
static inline int64_t number_from(kw_store *store, const char *sql)
{
    int64_t number = -1;

    expect_ok(kw_sql_id(store->db, sql, json_array(), &number, &err));
    return number;
}

static inline void expect_sound(kw_store *store)
{
    assert_int_equal(number_from(store, "SELECT integrity_check = 'ok' AS id FROM pragma_integrity_check"), 1);
    assert_int_equal(number_from(store, "SELECT count(*) AS id FROM pragma_foreign_key_check"), 0);
}

static inline kw_store *open_store(const char *name, kw_access access)
{
    kw_store *store;

    expect_ok(kw_store_open(scratch_path(name), access, &store, &err));
    return store;
}

#endif
