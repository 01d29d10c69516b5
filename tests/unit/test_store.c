/* What goes into the database comes out again, in this format and the next. */
#include "core/plan.h"
#include "tests/unit/stored_runs.h"

#include <unistd.h>

static void crown(kw_store *store, kw_run run, int n)
{
    kw_trial trial = make_trial(n, 600);

    expect_ok(start_run(store, &run));
    expect_ok(kw_run_finish(store, &run, &trial, &err));
    kw_trial_free(&trial);
}

/* Takes over `rows`. */
static void expect_variants(json_t *rows, const char *wanted)
{
    kw_text got = {0};
    json_t *row;
    size_t i;

    json_array_foreach (rows, i, row)
        kw_text_printf(&got, "%s%lld", i ? " " : "", kw_json_integer(json_object_get(row, "variant"), "n"));
    assert_string_equal(kw_text_string(&got), wanted);
    kw_text_free(&got);
    json_decref(rows);
}

static void expect_entries(kw_store *store, kw_run run, kw_scope scope, const char *wanted)
{
    json_t *rows = json_array();
    kw_entries entries = {0};

    expect_ok(kw_entries_read(store, &run.key, scope, &entries, &err));
    KW_FOR_EACH_ENTRY (entry, &entries)
        json_array_append(rows, entry->row);
    kw_entries_free(&entries);
    expect_variants(rows, wanted);
}

/* Takes over `entry`. */
static void expect_winner(kw_entry *entry, int n)
{
    assert_int_equal(entry->kind, KW_ENTRY_WINNER);
    assert_int_equal(kw_json_integer(entry->variant, "n"), n);
    kw_entry_free(entry);
}

static void a_winner_belongs_to_its_key_device_and_profile(void **state)
{
    kw_store *store = open_store("new/folders/winner.db", KW_ACCESS_WRITE);
    kw_run run = make_run("a", 6), other = run;
    kw_device slice = test_device;
    kw_entry entry;

    (void)state;
    crown(store, run, 1);
    crown(store, run, 2);
    other.profile = "it's \"odd\"; --";
    crown(store, other, 3);
    kw_store_close(store);

    store = open_store("new/folders/winner.db", KW_ACCESS_READ);
    run = make_run("a", 8);
    expect_ok(kw_entries_read_winner(store, &run.key, &test_device, "default", &entry, &err));
    assert_string_equal(entry.key, "rows=5..8,cols=4");
    assert_string_equal(entry.shape, "rows=6,cols=4");
    assert_true(entry.median_ns == 1002 && entry.bytes == 640);
    expect_winner(&entry, 2);
    expect_cubin(store, 2, 600);
    expect_ok(kw_entries_read_winner(store, &run.key, &test_device, other.profile, &entry, &err));
    expect_winner(&entry, 3);
    slice.target.sm_count = 16;
    expect_ok(kw_entries_read_winner(store, &run.key, &slice, "default", &entry, &err));
    assert_int_equal(entry.kind, KW_ENTRY_NONE);
    expect_entries(store, make_run("a", 9), KW_SCOPE_KEY, "");
    expect_error(start_run(store, &run), KW_ERROR_DATABASE, "readonly");
    kw_store_close(store);
}

static void revisions_and_buckets_stay_apart(void **state)
{
    kw_store *store = open_store("scopes.db", KW_ACCESS_WRITE);
    kw_run run = make_run("a", 8), wider = run;
    kw_signature *signature;
    kw_hash latest;

    (void)state;
    wider.key.shape.values[1] = 5;
    crown(store, run, 1);
    crown(store, make_run("a", 9), 2);
    crown(store, wider, 3);
    crown(store, make_run("b", 8), 4);
    expect_entries(store, run, KW_SCOPE_KEY, "1");
    expect_entries(store, run, KW_SCOPE_SERIES, "1 2");
    expect_entries(store, make_run("b", 8), KW_SCOPE_SERIES, "4 2"); /* it inherits where it has nothing */
    expect_entries(store, make_run("c", 8), KW_SCOPE_KEY, "4");

    /* A build makes its revision the latest, even after the clock was set back. */
    expect_ok(kw_sql_script(store->db, "UPDATE revision SET stored_at = stored_at * 2", &err));
    for (int n = 5; n <= 6; n++) {
        kw_trial build = make_trial(n, 10);
        expect_ok(kw_entries_write_build(store, &run.key, build.variant, &build.cubin, &err));
        kw_trial_free(&build);
    }
    expect_entries(store, make_run("c", 8), KW_SCOPE_KEY, "1 6");
    expect_entries(store, make_run("b", 8), KW_SCOPE_KEY, "6 4");
    run = make_run("unfinished", 8);
    expect_ok(start_run(store, &run));
    expect_ok(kw_keys_read_latest(store, "norm", &signature, &latest, &err));
    assert_string_equal(latest.hex, "a");
    assert_true(json_equal(signature->json, run.key.signature->json));
    kw_signature_free(signature);
    expect_error(kw_keys_read_latest(store, "nrom", &signature, &latest, &err), KW_ERROR_NOT_FOUND, "mean \"norm\"?");
    kw_store_close(store);
}

static void an_unfinished_run_is_resumed_under_the_same_conditions(void **state)
{
    kw_store *store = open_store("resume.db", KW_ACCESS_WRITE);
    kw_run first = make_run("a", 8), warm = first, second = first, third = first;
    kw_trial wrong = {.variant = json_pack("{s:i}", "n", 9), .outcome = KW_OUTCOME_WRONG};
    json_t *rows;

    (void)state;
    warm.timing = "warm";
    kw_text_printf(&wrong.message, "not UTF-8: \xFF");
    expect_ok(start_run(store, &first));
    expect_ok(start_run(store, &warm));
    expect_ok(add_trial(store, &first, "search", 1, 10));
    expect_ok(add_trial(store, &warm, "search", 2, 10));
    expect_ok(kw_run_add_trial(store, &first, "final", &wrong, &err));
    expect_ok(add_trial(store, &first, "final", 4, 10));
    expect_ok(add_trial(store, &first, "final", 3, 10));
    expect_ok(kw_run_read_finalists(store, first.id, &rows, &err));
    expect_variants(rows, "3 4");

    expect_ok(start_run(store, &second));
    expect_ok(kw_run_read_unfinished(store, &second, &rows, &err));
    assert_string_equal(kw_json_string(json_array_get(rows, 1), "message"), "not UTF-8: ?");
    assert_null(json_object_get(json_array_get(rows, 1), "median_ns"));
    expect_variants(rows, "1 9 4 3");
    expect_ok(kw_run_finish(store, &second, NULL, &err));
    expect_ok(start_run(store, &third));
    expect_ok(kw_run_read_unfinished(store, &third, &rows, &err));
    expect_variants(rows, "");
    kw_trial_free(&wrong);
    kw_store_close(store);
}

static void only_the_variant_that_failed_stops_winning(void **state)
{
    kw_store *store = open_store("dropped.db", KW_ACCESS_WRITE);
    kw_run run = make_run("a", 8);

    (void)state;
    expect_ok(start_run(store, &run));
    crown(store, make_run("a", 8), 2);
    for (int n = 1; n <= 2; n++) {
        kw_trial failed = make_trial(n, 0);
        failed.outcome = KW_OUTCOME_CRASHED;
        expect_ok(kw_run_add_trial(store, &run, "search", &failed, &err));
        assert_int_equal(run.dropped_winners, n - 1);
        expect_entries(store, run, KW_SCOPE_KEY, n == 1 ? "2" : "");
        kw_trial_free(&failed);
    }
    kw_store_close(store);
}

static void a_query_only_reads(void **state)
{
    static const char *const writes[] = {"DELETE FROM winner",
                                         "DROP TABLE trial",
                                         "PRAGMA user_version = 9",
                                         "BEGIN",
                                         "ATTACH ':memory:' AS more",
                                         "UPDATE sqlite_master SET sql = ''",
                                         "SELECT 1; DELETE FROM winner",
                                         "SELECT 1; nonsense",
                                         "",
                                         "VACUUM"};
    kw_store *store = open_store("query.db", KW_ACCESS_WRITE);
    json_t *rows;

    (void)state;
    crown(store, make_run("a", 8), 7);
    for (size_t i = 0; i < KW_COUNT(writes); i++)
        assert_int_not_equal(kw_store_query(store, writes[i], json_array(), &rows, &err), KW_OK);
    expect_ok(kw_store_query(store, "SELECT variant FROM winner, json_each(variant) WHERE value = ?; -- seven",
                             json_pack("[i]", 7), &rows, &err));
    expect_variants(rows, "7");
    crown(store, make_run("a", 9), 8);
    kw_store_close(store);
}

static void a_profile_is_printable_text(void **state)
{
    static const char *const bad[] = {"", "a\n", "a\x7F", "\xFF",
                                      "0123456789012345678901234567890123456789012345678901234567890123"};

    (void)state;
    for (size_t i = 0; i < KW_COUNT(bad); i++)
        expect_error(kw_profile_check(bad[i], &err), KW_ERROR_INPUT, "1 to 63 bytes");
    expect_ok(kw_profile_check(bad[4] + 1, &err));
    expect_ok(kw_profile_check("d\xC3\xA9j\xC3\xA0 vu", &err));
}

static kw_hash hash_file(const char *path)
{
    kw_text bytes = {0};

    expect_ok(kw_text_read_file(&bytes, path, 1 << 24, &err));
    kw_hash hash = kw_hash_bytes(bytes.data, bytes.size);
    kw_text_free(&bytes);
    return hash;
}

static const char *thaw(const char *dump, const char *name, const char *pragmas)
{
    const char *path = scratch_path(name);
    kw_text sql = {0};
    sqlite3 *db;

    kw_text_printf(&sql, "%s", pragmas);
    expect_ok(kw_text_read_file(&sql, dump, 1 << 20, &err));
    assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
    expect_ok(kw_sql_script(db, sql.data, &err));
    sqlite3_close(db);
    kw_text_free(&sql);
    return path;
}

static void expect_whole(kw_store *store)
{
    kw_signature *signature;
    kw_hash revision;
    kw_entries entries = {0};

    expect_ok(kw_keys_read_latest(store, "pick", &signature, &revision, &err));
    kw_key key = {signature, revision.hex, {{0}}};
    expect_ok(kw_shape_parse(signature, "rows=7,bias=true", KW_NEED_KEY, &key.shape, &err));
    expect_ok(kw_entries_read(store, &key, KW_SCOPE_KEY, &entries, &err));
    assert_int_equal(entries.count, 2);
    for (size_t i = 0; i < entries.count; i++) {
        const kw_entry *entry = &entries.items[i];
        kw_cubin cubin;
        kw_plan *plan;
        assert_int_equal(entry->kind, i ? KW_ENTRY_BUILD : KW_ENTRY_WINNER);
        assert_false(entry->is_damaged || entry->is_unchecked);
        assert_int_equal(kw_json_integer(entry->variant, "threads"), i ? 64 : 128);
        expect_ok(kw_cubins_read(store, entry->cubin, &cubin, &err));
        assert_string_equal(cubin.arch, i ? "sm_80" : "sm_90a");
        expect_ok(kw_plan_parse(cubin.plan, signature, &plan, &err));
        assert_string_equal(plan->steps[1].function, "pick_finish");
        expect_error(kw_plan_fits(plan, key.shape.values, 0, &err), KW_ERROR_INPUT, "needs 224 bytes");
        kw_plan_free(plan);
        kw_cubin_free(&cubin);
    }
    assert_int_equal(number_from(store, "SELECT count(*) AS id FROM trial"), 3);
    expect_sound(store);
    kw_entries_free(&entries);
    kw_signature_free(signature);
}

static void expect_dump_opens_whole(const char *dump, const char *frozen, const char *fresh)
{
    static const char layout[] = "SELECT name, sql FROM sqlite_schema ORDER BY name";
    json_t *layouts[2];

    thaw(dump, frozen, "");
    kw_store *stores[] = {open_store(frozen, KW_ACCESS_WRITE), open_store(fresh, KW_ACCESS_WRITE)};
    expect_whole(stores[0]);
    assert_int_equal(number_from(stores[0], "SELECT count(*) AS id FROM refutation"), 1);
    for (int i = 0; i < 2; i++) {
        crown(stores[i], make_run("a", 8), 1);
        expect_ok(kw_sql_run(stores[i]->db, layout, json_array(), &layouts[i], &err));
        kw_store_close(stores[i]);
    }
    assert_true(json_equal(layouts[0], layouts[1])); /* so a released step was not edited */
    json_decref(layouts[0]);
    json_decref(layouts[1]);
}

static void every_format_opens_whole(void **state)
{
    (void)state;
    expect_dump_opens_whole("tests/data/format_1.sql", "frozen_1.db", "fresh_1.db");
    expect_dump_opens_whole("tests/data/format_2.sql", "frozen_2.db", "fresh_2.db");
}

/* Opens under today's schema and two more steps. */
static kw_status open_later(const char *path, const char *last_step, kw_access access, kw_store **out)
{
    const char *steps[32];
    int count = kw_current_schema.version;

    memcpy((void *)steps, (const void *)kw_current_schema.steps, (size_t)count * sizeof *steps);
    steps[count++] = "ALTER TABLE winner ADD COLUMN note INTEGER DEFAULT 5";
    steps[count++] = last_step;
    return kw_store_open_as(&(kw_store_options){access, KW_STORE_WAIT_MS, &(kw_schema){steps, count}}, path, out, &err);
}

static void migration_changes_the_file_only_when_it_may_and_can(void **state)
{
    static const char doubling[] = "UPDATE winner SET note = 2 * note";
    const char *path = thaw("tests/data/format_1.sql", "migrate.db", "PRAGMA page_size = 1024;");
    kw_hash before = hash_file(path);
    kw_store *store;

    (void)state;
    expect_error(open_later(path, "DELETE FROM trial; DROP TABLE absent", KW_ACCESS_WRITE, &store), KW_ERROR_DATABASE,
                 "absent");
    assert_null(store);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(strcmp(hash_file(path).hex, before.hex) == 0, i < 2);
        expect_ok(open_later(path, doubling, i ? KW_ACCESS_WRITE : KW_ACCESS_READ, &store));
        assert_int_equal(store->writable, i > 0);
        assert_int_equal(number_from(store, "SELECT note AS id FROM winner"), 10);
        assert_int_equal(number_from(store, "SELECT user_version AS id FROM pragma_user_version"),
                         kw_current_schema.version + 2);
        expect_whole(store);
        kw_store_close(store);
    }
    expect_error(kw_store_open(path, KW_ACCESS_READ, &store, &err), KW_ERROR_DATABASE, "newer than this release's");
}

static void a_reader_creates_nothing(void **state)
{
    const char *path = scratch_path("absent/none.db");
    kw_store *store;

    (void)state;
    expect_error(kw_store_open(path, KW_ACCESS_READ, &store, &err), KW_ERROR_NOT_FOUND, "there is no database");
    store = open_store("absent/none.db", KW_ACCESS_READ_OR_EMPTY);
    expect_entries(store, make_run("a", 8), KW_SCOPE_KEY, "");
    kw_store_close(store);
    assert_int_not_equal(access(scratch_path("absent"), F_OK), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_winner_belongs_to_its_key_device_and_profile),
        cmocka_unit_test(revisions_and_buckets_stay_apart),
        cmocka_unit_test(an_unfinished_run_is_resumed_under_the_same_conditions),
        cmocka_unit_test(only_the_variant_that_failed_stops_winning),
        cmocka_unit_test(a_query_only_reads),
        cmocka_unit_test(a_profile_is_printable_text),
        cmocka_unit_test(every_format_opens_whole),
        cmocka_unit_test(migration_changes_the_file_only_when_it_may_and_can),
        cmocka_unit_test(a_reader_creates_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
