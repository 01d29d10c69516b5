/* Damage, full disks, rivals and kills: nothing committed is lost, and nothing damaged is loaded. */
#include "cache/entries.h"
#include "cache/merge.h"
#include "core/random.h"
#include "tests/unit/stored_runs.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void a_damaged_cubin_is_never_returned(void **state)
{
    static const char *const damage[] = {
        "UPDATE cubin SET code = substr(code, 1, length(code) - 1)",
        "UPDATE cubin SET code = zeroblob(length(code))",
        "UPDATE cubin SET code = x''",
        "UPDATE cubin SET code = 5",
        "UPDATE cubin SET plan = replace(plan, '1', '2')",
        "UPDATE cubin SET plan = '{'",
        "UPDATE cubin SET arch = 'sm_80'",
        "UPDATE cubin SET resources = ''",
        "UPDATE cubin SET checksum = ''",
        "UPDATE cubin SET (checksum, plan, code) = (SELECT checksum, plan, code FROM cubin WHERE id = 2)",
    };
    kw_store *store = open_store("damage.db", KW_ACCESS_WRITE);
    kw_trial trial = make_trial(1, 9000), other = make_trial(2, 9000);
    kw_cubin got;

    (void)state;
    expect_error(kw_cubins_read(store, trial.cubin.hash.hex, &got, &err), KW_ERROR_NOT_FOUND, "is not in");
    for (size_t i = 0; i < KW_COUNT(damage); i++) {
        expect_ok(kw_cubins_write(store, &trial.cubin, &err)); /* which repairs the round before */
        expect_ok(kw_cubins_write(store, &other.cubin, &err));
        expect_cubin(store, 1, 9000);
        expect_ok(kw_sql_script(store->db, damage[i], &err));
        expect_error(kw_cubins_read(store, trial.cubin.hash.hex, &got, &err), KW_ERROR_NOT_FOUND, "is damaged");
        assert_true(!got.code.data && !got.plan);
    }
    kw_trial_free(&trial);
    kw_trial_free(&other);
    kw_store_close(store);
}

/* Key n has rows=2^n, and cubin n as both its winner and its build. Returns how many of those are found. */
static size_t count_own_cubins(kw_store *store)
{
    size_t found = 0;

    for (int n = 1; n <= 3; n++) {
        kw_run run = make_run("a", 1 << n);
        kw_entries entries = {0};
        kw_entries_read(store, &run.key, KW_SCOPE_KEY, &entries, &err);
        KW_FOR_EACH_ENTRY (entry, &entries) {
            if (!entry->is_damaged)
                assert_string_equal(entry->cubin, kw_hash_bytes(&n, sizeof n).hex);
            found += !entry->is_damaged;
        }
        kw_entries_free(&entries);
    }
    return found;
}

static void flip_bit(const char *name, long offset)
{
    FILE *file = fopen(scratch_path(name), "r+b");

    assert_non_null(file);
    assert_int_equal(fseek(file, offset, SEEK_SET), 0);
    int byte = fgetc(file);
    assert_int_equal(fseek(file, offset, SEEK_SET), 0);
    assert_int_equal(fputc(byte ^ 1, file), byte ^ 1);
    assert_int_equal(fclose(file), 0);
}

static void a_flipped_bit_never_gives_a_key_the_cubin_of_another(void **state)
{
    kw_store *store = open_store("links.db", KW_ACCESS_WRITE);

    (void)state;
    for (int n = 1; n <= 3; n++) {
        kw_run run = make_run("a", 1 << n);
        kw_trial trial = make_trial(n, 10);
        expect_ok(start_run(store, &run));
        expect_ok(kw_run_finish(store, &run, &trial, &err));
        expect_ok(kw_entries_write_build(store, &run.key, trial.variant, &trial.cubin, &err));
        kw_trial_free(&trial);
    }
    assert_int_equal(count_own_cubins(store), 6);
    int64_t page_bytes = number_from(store, "SELECT page_size AS id FROM pragma_page_size");
    const int64_t pages[] = {number_from(store, "SELECT rootpage AS id FROM sqlite_schema WHERE name = 'winner'"),
                             number_from(store, "SELECT rootpage AS id FROM sqlite_schema WHERE name = 'build'")};
    kw_store_close(store);

    int noticed = 0;
    for (size_t table = 0; table < KW_COUNT(pages); table++) {
        for (long back = 1; back <= 300; back += 3) { /* a page fills from its end */
            flip_bit("links.db", pages[table] * page_bytes - back);
            store = open_store("links.db", KW_ACCESS_READ);
            if (count_own_cubins(store) < 6) {
                kw_store *copy = open_store("copy.db", KW_ACCESS_WRITE);
                kw_merge_losses losses = {0};
                const char *path = store->path;
                if (kw_merge(copy, &path, 1, &losses, &err) == KW_OK)
                    count_own_cubins(copy);
                kw_text_free(&losses.damaged_keys);
                kw_store_close(copy);
                assert_int_equal(unlink(scratch_path("copy.db")), 0);
                noticed++;
            }
            kw_store_close(store);
            flip_bit("links.db", pages[table] * page_bytes - back);
        }
    }
    assert_true(noticed > 0);
}

static void a_full_disk_loses_only_the_write_in_progress(void **state)
{
    struct rlimit usual;

    (void)state;
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    for (int by_pages = 0; by_pages < 2; by_pages++) {
        kw_store *store = open_store(by_pages ? "pages.db" : "limit.db", KW_ACCESS_WRITE);
        kw_run run = make_run("a", 8);
        kw_status status = KW_OK;
        int count = 0;

        expect_ok(start_run(store, &run));
        if (by_pages)
            expect_ok(kw_sql_script(store->db, "PRAGMA max_page_count = 50", &err));
        else
            assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){200000, usual.rlim_max}), 0);
        while (count < 20 && (status = add_trial(store, &run, "search", count, 30000)) == KW_OK)
            count++;
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
        expect_error(status, KW_ERROR_DATABASE, store->path);
        assert_in_range(count, 1, 6);
        assert_int_equal(run.trial_count, count);
        assert_int_equal(number_from(store, "SELECT count(*) AS id FROM cubin"), count);

        expect_ok(kw_sql_script(store->db, "PRAGMA max_page_count = 1000", &err));
        expect_ok(add_trial(store, &run, "search", count, 30000));
        for (int n = 0; n <= count; n++)
            expect_cubin(store, n, 30000);
        assert_int_equal(number_from(store, "SELECT count(*) AS id FROM trial"), count + 1);
        expect_sound(store);
        kw_store_close(store);
    }
}

enum {
    WRITERS = 16,
    TRIALS = 6,
    CODE_BYTES = 12000
};

static int writes_left;
static ssize_t (*real_write)(int, const void *, size_t, off_t);

static ssize_t write_or_die(int file, const void *bytes, size_t size, off_t offset)
{
    if (--writes_left == 0)
        raise(SIGKILL);
    return real_write(file, bytes, size, offset);
}

/* Kills this process just before its nth write to a database or a journal. */
static void die_at_write(int nth)
{
    static const char *const names[] = {"pwrite", "pwrite64"};
    sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);

    writes_left = nth;
    for (size_t i = 0; i < KW_COUNT(names); i++) {
        sqlite3_syscall_ptr found = vfs->xGetSystemCall(vfs, names[i]);
        if (found) {
            real_write = (ssize_t(*)(int, const void *, size_t, off_t))found;
            vfs->xSetSystemCall(vfs, names[i], (sqlite3_syscall_ptr)write_or_die);
        }
    }
}

/* Starts a process that waits for the end of `gate`, if any, and tells `report` of each trial once it is committed. */
static pid_t start_writer(const char *path, int writer, int fatal_write, const int *gate, int report)
{
    pid_t pid = fork();
    kw_run run = make_run("a", 1 + writer % 3);
    kw_store *store;
    char byte;

    assert_true(pid >= 0);
    if (pid > 0)
        return pid;
    if (gate && (close(gate[1]) != 0 || read(gate[0], &byte, 1) != 0))
        _exit(1);
    die_at_write(fatal_write);
    bool ok = kw_store_open(path, KW_ACCESS_WRITE, &store, &err) == KW_OK && start_run(store, &run) == KW_OK;
    for (int n = writer * TRIALS; ok && n < (writer + 1) * TRIALS; n++)
        ok = add_trial(store, &run, "search", n, CODE_BYTES) == KW_OK && write(report, &n, sizeof n) == sizeof n;
    if (!ok)
        print_error("writer %d: %s\n", writer, err.message);
    _exit(!ok);
}

static void expect_end(pid_t pid, bool killed)
{
    int status;

    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, killed ? SIGKILL : 0);
}

/* The database holds the reported trials, whole, and no part of any other. Returns how many. */
static int expect_reported(const char *name, const int *report)
{
    kw_store *store = open_store(name, KW_ACCESS_READ);
    int count = 0;

    close(report[1]);
    for (int n; read(report[0], &n, sizeof n) == sizeof n; count++)
        expect_cubin(store, n, CODE_BYTES);
    close(report[0]);
    assert_int_equal(number_from(store, "SELECT count(*) AS id FROM trial JOIN cubin ON hash = cubin_hash"), count);
    assert_int_equal(number_from(store, "SELECT count(*) AS id FROM cubin"), count);
    expect_sound(store);
    kw_store_close(store);
    return count;
}

static void a_reader_recovers_from_a_kill_at_any_write(void **state)
{
    int count = 0;

    (void)state;
    for (int nth = 1; count < 2; nth += 3) {
        int report[2];
        unlink(scratch_path("kill.db"));
        unlink(scratch_path("kill.db-journal"));
        assert_int_equal(pipe(report), 0);
        expect_end(start_writer(scratch_path("kill.db"), 0, nth, NULL, report[1]), true);
        count = expect_reported("kill.db", report);
    }
}

static void rivals_fill_one_new_database(void **state)
{
    int gate[2], report[2];
    pid_t pids[WRITERS];

    (void)state;
    assert_int_equal(pipe(gate), 0);
    assert_int_equal(pipe(report), 0);
    for (int i = 0; i < WRITERS; i++)
        pids[i] = start_writer(scratch_path("rivals/new.db"), i, i % 2 ? 0 : 3 + 7 * i, gate, report[1]);
    close(gate[0]);
    close(gate[1]);
    for (int i = 0; i < WRITERS; i++)
        expect_end(pids[i], i % 2 == 0);
    assert_in_range(expect_reported("rivals/new.db", report), WRITERS / 2 * TRIALS, WRITERS * TRIALS - WRITERS / 2);
}

/* A writer can die between a commit and its report, so the file may have one trial more for each, but never fewer. */
static void kills_at_random_moments_lose_no_committed_trial(void **state)
{
    uint64_t random = 9;
    int killed = 0;

    (void)state;
    for (int round = 0; round < 3; round++) {
        int gate[2], report[2], count = 0, status, n;
        pid_t pids[WRITERS];
        char name[32];
        snprintf(name, sizeof name, "random/%d.db", round);
        assert_int_equal(pipe(gate), 0);
        assert_int_equal(pipe(report), 0);
        for (int i = 0; i < WRITERS; i++)
            pids[i] = start_writer(scratch_path(name), i, 0, gate, report[1]);
        close(gate[0]);
        close(gate[1]);
        for (int i = 1; i < WRITERS; i++) { /* the first lives, so that there is a file */
            usleep((useconds_t)kw_random_below(&random, 400u << 3 * round));
            kill(pids[i], SIGKILL);
        }
        expect_end(pids[0], false);
        for (int i = 1; i < WRITERS; i++) {
            assert_true(waitpid(pids[i], &status, 0) == pids[i] && (status == 0 || status == SIGKILL));
            killed += status == SIGKILL;
        }
        close(report[1]);
        kw_store *store = open_store(name, KW_ACCESS_READ);
        for (; read(report[0], &n, sizeof n) == sizeof n; count++) {
            char query[96];
            snprintf(query, sizeof query, "SELECT count(*) AS id FROM trial WHERE median_ns = %d", 1000 + n);
            assert_int_equal(number_from(store, query), 1);
            expect_cubin(store, n, CODE_BYTES);
        }
        close(report[0]);
        assert_in_range(number_from(store, "SELECT count(*) AS id FROM trial"), count, count + WRITERS - 1);
        expect_sound(store);
        kw_store_close(store);
    }
    assert_true(killed > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_damaged_cubin_is_never_returned),
        cmocka_unit_test(a_flipped_bit_never_gives_a_key_the_cubin_of_another),
        cmocka_unit_test(a_full_disk_loses_only_the_write_in_progress),
        cmocka_unit_test(a_reader_recovers_from_a_kill_at_any_write),
        cmocka_unit_test(rivals_fill_one_new_database),
        cmocka_unit_test(kills_at_random_moments_lose_no_committed_trial),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
