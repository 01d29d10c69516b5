#include "core/random.h"
#include "core/text.h"
#include "tuner/search/recording.h"
#include "tuner/search/replay.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#define HEADER "a,b,outcome,time_us\n"

static const char small_space[] = "tile,layout,scale,outcome,time_us\n"
                                  "128,row,0.5,ok,30\n"
                                  "16,row,0.5,ok,12.5\n"
                                  "32,\"col\",1,ok,2e1\n"
                                  "16,col,1,declined,\n"
                                  "32,row,1,compile_error,\n"
                                  "128,col,1,wrong,1\n"
                                  "16,7,1,crashed,\n"
                                  "32,7,1,timeout,\n";

static char path[4096];
static int file;

static int create_file(void **state)
{
    const char *folder = getenv("TMPDIR");

    (void)state;
    snprintf(path, sizeof path, "%s/kw-replay-XXXXXX", folder && *folder ? folder : "/tmp");
    file = mkstemp(path);
    return file < 0;
}

static int remove_file(void **state)
{
    (void)state;
    close(file);
    return unlink(path);
}

static void write_file(const char *bytes, size_t size)
{
    assert_int_equal(pwrite(file, bytes, size, 0), size);
    assert_int_equal(ftruncate(file, (off_t)size), 0);
}

static kw_replay_result replay(const char *csv, kw_strategy strategy, int max_trials)
{
    kw_replay_result result;

    write_file(csv, strlen(csv));
    assert_int_equal(kw_replay_run(path, strategy, 1, max_trials, &result, NULL), KW_OK);
    return result;
}

static void assert_json(const json_t *value, const char *expected)
{
    char *text = json_dumps(value, JSON_COMPACT);

    assert_string_equal(text, expected);
    free(text);
}

/* `message` is how the error starts, after the path. */
static void assert_file_refused(const char *message)
{
    kw_replay_result result;
    kw_error err;

    assert_int_equal(kw_replay_run(path, KW_STRATEGY_AUTO, 1, 10, &result, &err), KW_ERROR_INPUT);
    assert_null(result.best_variant);
    assert_memory_equal(err.message, path, strlen(path));
    err.message[strlen(path) + strlen(message)] = '\0';
    assert_string_equal(err.message + strlen(path), message);
}

static void assert_refused(const char *csv, const char *message)
{
    write_file(csv, strlen(csv));
    assert_file_refused(message);
}

static void a_small_space_is_tried_in_full(void **state)
{
    (void)state;
    kw_replay_result result = replay(small_space, KW_STRATEGY_AUTO, 100);
    assert_int_equal(result.trials, 8);
    assert_int_equal(result.failed_trials, 5);
    assert_int_equal(result.row_count, 8);
    assert_true(result.best_us == 12.5 && result.space_best_us == 12.5);
    assert_json(result.best_variant, "{\"tile\":16,\"layout\":\"row\",\"scale\":0.5}");
    kw_replay_result_free(&result);
}

static void only_columns_of_numbers_are_ordered(void **state)
{
    kw_recording recording;

    (void)state;
    write_file(small_space, strlen(small_space));
    assert_int_equal(kw_recording_read(path, &recording, NULL), KW_OK);
    assert_true(recording.axes[0].ordered && !recording.axes[1].ordered && recording.axes[2].ordered);
    assert_json(recording.values[0], "[16,32,128]");
    assert_json(recording.values[1], "[\"7\",\"col\",\"row\"]");
    assert_json(recording.values[2], "[0.5,1]");
    kw_recording_free(&recording);
}

static void spreadsheet_habits_are_accepted(void **state)
{
    (void)state;
    kw_replay_result result = replay("\xEF\xBB\xBF\"a\", b ,Outcome,TIME_US\r\n\r\n"
                                     "\"-1\",\"x,\"\"\xC3\xA9\"\"\ny\" ,ok,\"3\"\r\n  \n"
                                     "2, z, ok, 4",
                                     KW_STRATEGY_AUTO, 10);
    assert_int_equal(result.row_count, 2);
    assert_json(result.best_variant, "{\"a\":-1,\"b\":\"x,\\\"\xC3\xA9\\\"\\ny\"}");
    kw_replay_result_free(&result);
}

static void a_space_of_failures_has_no_best(void **state)
{
    (void)state;
    kw_replay_result result = replay(HEADER "1,1,crashed,\n1,2,wrong,5\n", KW_STRATEGY_AUTO, 10);
    assert_int_equal(result.failed_trials, 2);
    assert_true(result.best_us == INFINITY && result.space_best_us == INFINITY);
    assert_null(result.best_variant);
}

static void the_model_finds_the_best_of_a_larger_space(void **state)
{
    kw_text csv = {0};

    (void)state;
    kw_text_printf(&csv, "x,y,kind,outcome,time_us\n");
    for (int i = 0; i < 30 * 30 * 3; i++) {
        int x = i % 30, y = i / 30 % 30, kind = i / 900;
        if (x + y < 45)
            kw_text_printf(&csv, "%d,%d,k%d,ok,%d\n", x, y, kind,
                           50 + (x - 21) * (x - 21) + (y - 8) * (y - 8) + 40 * (kind != 1));
    }
    kw_replay_result model = replay(csv.data, KW_STRATEGY_AUTO, 80), random = replay(csv.data, KW_STRATEGY_RANDOM, 80);
    assert_int_equal(model.trials, 80);
    assert_json(model.best_variant, "{\"x\":21,\"y\":8,\"kind\":\"k1\"}");
    assert_true(random.best_us > 50 && random.space_best_us == 50);
    kw_replay_result_free(&model);
    kw_replay_result_free(&random);
    kw_text_free(&csv);
}

static void rows_lost_in_a_vast_grid_are_still_tried(void **state)
{
    kw_text csv = {0};

    (void)state;
    kw_text_printf(&csv, "a,b,c,d,e,f,g,h,outcome,time_us\n");
    for (int i = 1; i <= 30; i++)
        kw_text_printf(&csv, "%d,%d,%d,%d,%d,%d,%d,%d,ok,%d\n", i, i, i, i, i, i, i, i, i);
    for (int max_trials = 20; max_trials <= 40; max_trials += 20) {
        kw_replay_result result = replay(csv.data, KW_STRATEGY_AUTO, max_trials);
        assert_int_equal(result.trials, max_trials < 30 ? max_trials : 30);
        kw_replay_result_free(&result);
    }
    kw_text_free(&csv);
}

static void malformed_files_are_refused_by_line(void **state)
{
    static const char *const cases[][2] = {
        {"", ":1: expected a header"},
        {"outcome,time_us\nok,1\n", ":1: expected a header"},
        {"\na,time,outcome\n", ":2: expected a header"},
        {"a,,outcome,time_us\n1,2,ok,1\n", ":2: column 2 has no name"},
        {"a,a,outcome,time_us\n", ":1: two columns are named \"a\""},
        {HEADER, ":1: no rows follow"},
        {HEADER "1,ok,1\n", ":2: the header has 4 cells, but this row has 3"},
        {HEADER "1,\"x\ny\",ok,1\n\n1,2,ok,1,5\n", ":5: the header has 4 cells, but this row has 5"},
        {HEADER "8,x,ok,1\n4,x,ok,1\n8.0,x,crashed,\n", ":4: this variant is already on line 2"},
        {HEADER "1,,ok,1\n", ":2: b has no value"},
        {HEADER "1,2,fine,1\n", ":2: a trial has no outcome \"fine\""},
        {HEADER "1,\"2,ok,1\n", ":2: a quoted cell is never closed"},
        {HEADER "1,\"2\"x,ok,1\n", ":2: a cell is only partly quoted"},
        {HEADER "1,2\",ok,1\n", ":2: a cell is only partly quoted"},
        {HEADER "1,\xE9,ok,1\n", ":2: part of \"\uFFFD\" is not text"},
        {HEADER "1,\xED\xA0\x80,ok,1\n", ":2: part of \"\uFFFD \uFFFD\" is not text"},
        {HEADER "1,2,ok,1\na,c,outcome,time_us\n", ":3: the first header has no column \"c\""},
        {HEADER "1,2,ok,1\na,outcome,time_us\n", ":3: the first header has 2 parameters, but this one has 1"},
    };
    static const char *const times[] = {"", "0", "-1", "nan", "inf", "1e999", "1e-999", "0x10", "3us"};

    (void)state;
    for (size_t i = 0; i < KW_COUNT(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
    for (size_t i = 0; i < KW_COUNT(times); i++) {
        char csv[64];
        snprintf(csv, sizeof csv, HEADER "1,2,ok,%s\n", times[i]);
        assert_refused(csv, ":2: time_us is");
    }
    write_file(HEADER, sizeof HEADER);
    assert_file_refused(":2: byte 0x00 is not text");
}

static void the_limits_are_exact(void **state)
{
    kw_text wide = {0}, tall = {0};

    (void)state;
    for (int i = 0; i <= KW_SEARCH_MAX_AXES; i++)
        kw_text_printf(&wide, "p%d,", i);
    kw_text_printf(&wide, "outcome,time_us\n");
    assert_refused(wide.data, ":1: the header has 35 columns");
    assert_refused(wide.data + strlen("p0,"), ":1: no rows follow");

    kw_text_printf(&tall, HEADER);
    for (int i = 0; i <= KW_SEARCH_MAX_VALUES; i++)
        kw_text_printf(&tall, "1,%d,ok,1\n", i);
    assert_refused(tall.data, ":1026: b has more than the limit of 1024 values");

    assert_int_equal(ftruncate(file, KW_RECORDING_MAX_BYTES + 1), 0);
    assert_file_refused(" is larger than the limit");
    kw_text_free(&wide);
    kw_text_free(&tall);
}

static void bad_arguments_are_refused(void **state)
{
    kw_replay_result result;

    (void)state;
    write_file(small_space, strlen(small_space));
    assert_int_equal(kw_replay_run(path, KW_STRATEGY_AUTO, 1, 0, &result, NULL), KW_ERROR_INPUT);
    assert_int_equal(kw_replay_run("", KW_STRATEGY_AUTO, 1, 10, &result, NULL), KW_ERROR_NOT_FOUND);
}

/* Adds at most one byte. */
static size_t mutate(char *bytes, size_t size, uint64_t *random)
{
    static const char telling[] = ",,\"\"\n\n\r 019.-ek\xC3\xEF";
    size_t at = kw_random_below(random, size + 1), cut = kw_random_below(random, size - at + 1);
    uint64_t pick = kw_random_next(random);

    switch (kw_random_below(random, 4)) {
    case 0:
        memmove(bytes + at, bytes + at + cut, size - at - cut);
        return size - cut;
    case 1:
        memmove(bytes + at + 1, bytes + at, size - at);
        bytes[at] = telling[pick % sizeof telling];
        return size + 1;
    case 2:
        bytes[at] = telling[pick % sizeof telling];
        return size;
    default:
        bytes[at] = (char)pick;
        return size;
    }
}

static void mutated_files_are_replayed_or_refused(void **state)
{
    const char *setting = getenv("KERNWRIGHT_FUZZ_ROUNDS");
    long rounds = setting ? strtol(setting, NULL, 10) : 0, accepted = 0;
    uint64_t random = 1;

    (void)state;
    rounds = rounds > 5000 ? rounds : 5000;
    for (long round = 0; round < rounds; round++) {
        char bytes[sizeof small_space + 4];
        size_t size = strlen(small_space);
        memcpy(bytes, small_space, sizeof small_space);
        for (int i = 0; i <= round % 4; i++)
            size = mutate(bytes, size, &random);
        write_file(bytes, size);

        kw_replay_result result;
        kw_error err;
        if (kw_replay_run(path, KW_STRATEGY_EXHAUSTIVE, 1, 100, &result, &err) != KW_OK) {
            assert_int_equal(err.status, KW_ERROR_INPUT);
            assert_memory_equal(err.message, path, strlen(path));
            assert_in_range(strtol(err.message + strlen(path) + 1, NULL, 10), 1, 14);
            continue;
        }
        accepted++;
        assert_int_equal(result.trials, result.row_count);
        assert_true(result.best_us > 0 && result.best_us == result.space_best_us);
        assert_int_equal(result.best_variant == NULL, result.failed_trials == result.trials);
        kw_replay_result_free(&result);
    }
    assert_in_range(accepted, rounds / 50, rounds / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_space_is_tried_in_full),
        cmocka_unit_test(only_columns_of_numbers_are_ordered),
        cmocka_unit_test(spreadsheet_habits_are_accepted),
        cmocka_unit_test(a_space_of_failures_has_no_best),
        cmocka_unit_test(the_model_finds_the_best_of_a_larger_space),
        cmocka_unit_test(rows_lost_in_a_vast_grid_are_still_tried),
        cmocka_unit_test(malformed_files_are_refused_by_line),
        cmocka_unit_test(the_limits_are_exact),
        cmocka_unit_test(bad_arguments_are_refused),
        cmocka_unit_test(mutated_files_are_replayed_or_refused),
    };
    return cmocka_run_group_tests(tests, create_file, remove_file);
}
