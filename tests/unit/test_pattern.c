#include "core/random.h"
#include "tuner/inspect/pattern.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum {
    PAGE_SIZE = 64,
    CACHE_PAGES = 8462,
    CACHE_SLOTS = CACHE_PAGES * PAGE_SIZE,
    MAX_ROWS = 256,
    TOPK = 2048
};

static int64_t values[MAX_ROWS * TOPK];

static json_t *describe(int64_t *entries, int64_t rows, int64_t width)
{
    kw_array array = {2, {rows, width}, (size_t)(rows * width), entries};
    json_t *pattern;

    assert_int_equal(kw_pattern_describe(&array, PAGE_SIZE, &pattern, NULL), KW_OK);
    return pattern;
}

static const json_t *field(const json_t *object, const char *group, const char *key)
{
    return json_object_get(group ? json_object_get(object, group) : object, key);
}

static void expect_integer(const json_t *object, const char *group, const char *key, int64_t want)
{
    const json_t *got = field(object, group, key);

    if (!json_is_integer(got) || json_integer_value(got) != want)
        fail_msg("%s is %lld, not %lld", key, json_integer_value(got), (long long)want);
}

static void expect_ratio(const json_t *object, const char *group, const char *key, int64_t part, int64_t whole)
{
    const json_t *got = field(object, group, key);
    double want = whole ? (double)part / (double)whole : 0;

    if (!json_is_real(got) || !(fabs(json_real_value(got) - want) <= 1e-12))
        fail_msg("%s is %g, not %g", key, json_real_value(got), want);
}

static void expect_text(const json_t *pattern, const char *key, const char *want)
{
    assert_string_equal(json_string_value(json_object_get(pattern, key)), want);
}

static int compare(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;

    return (a > b) - (a < b);
}

static bool contains(const int64_t *entries, int64_t count, int64_t slot)
{
    for (int64_t i = 0; i < count; i++)
        if (entries[i] == slot)
            return true;
    return false;
}

static void check_slots(const json_t *pattern, int64_t rows, int64_t width)
{
    int64_t valid = 0, unique = 0, pages = 0, repeats = 0, shared = 0, pairs = 0, used_rows = 0, last_row = -1;
    int64_t with_previous = 0;

    for (int64_t i = 0; i < rows * width; i++) {
        int64_t row = i / width, others = 0;
        bool new_page = true;
        if (values[i] < 0)
            continue;
        for (int64_t j = 0; j < i; j++)
            new_page &= values[j] < 0 || values[j] / PAGE_SIZE != values[i] / PAGE_SIZE;
        for (int64_t other = 0; other < rows; other++)
            others += other != row && contains(values + other * width, width, values[i]);
        bool repeat = contains(values + row * width, i % width, values[i]);
        valid++;
        unique += !contains(values, i, values[i]);
        pages += new_page;
        repeats += repeat;
        shared += others > 0;
        pairs += repeat ? 0 : others;
        with_previous += !repeat && row > 0 && contains(values + (row - 1) * width, width, values[i]);
        used_rows += row != last_row;
        last_row = row;
    }
    expect_integer(pattern, NULL, "valid", valid);
    expect_integer(pattern, NULL, "unique", unique);
    expect_integer(pattern, "pages", "touched", pages);
    expect_integer(pattern, "slots", "repeats", repeats);
    expect_integer(pattern, "valid_per_row", "empty_rows", rows - used_rows);
    expect_ratio(pattern, "padding", "share", rows * width - valid, rows * width);
    expect_ratio(pattern, "overlap", "share", shared, valid);
    expect_ratio(pattern, "overlap", "pair_share", pairs, (valid - repeats) * (used_rows - 1));
    expect_ratio(pattern, "overlap", "neighbour_share", with_previous, valid - repeats);
}

static bool continues_run(const int64_t *row, int64_t width, int64_t at)
{
    return at > 0 && at < width && row[at - 1] >= 0 && row[at] > 0 && row[at] - 1 == row[at - 1];
}

static void check_rows(const json_t *pattern, int64_t rows, int64_t width)
{
    int64_t counts[MAX_ROWS] = {0}, valid = 0, ascending = 0, runs = 0, longest = 0, in_runs = 0;
    bool trailing = true;

    for (int64_t r = 0; r < rows; r++) {
        const int64_t *row = values + r * width;
        bool ordered = true;
        for (int64_t at = 0; at < width; at++) {
            int64_t length = 1;
            if (row[at] < 0)
                continue;
            for (int64_t before = 0; before < at; before++) {
                ordered &= row[before] <= row[at];
                trailing &= row[before] >= 0;
            }
            while (continues_run(row, width, at + length))
                length++;
            longest = length > longest ? length : longest;
            runs += !continues_run(row, width, at);
            in_runs += length > 1 || continues_run(row, width, at);
            counts[r]++;
        }
        valid += counts[r];
        ascending += ordered;
    }
    qsort(counts, (size_t)rows, sizeof *counts, compare);
    expect_integer(pattern, NULL, "ascending_rows", ascending);
    expect_integer(pattern, "valid_per_row", "min", counts[0]);
    expect_integer(pattern, "valid_per_row", "median", counts[(rows - 1) / 2]);
    expect_integer(pattern, "valid_per_row", "max", counts[rows - 1]);
    expect_integer(pattern, "runs", "longest", longest);
    expect_ratio(pattern, "runs", "mean", valid, runs);
    expect_ratio(pattern, "runs", "share", in_runs, valid);
    assert_int_equal(json_is_true(field(pattern, "padding", "trailing")), trailing);
}

static void check_balance(const json_t *line, int64_t rows, int64_t width, int64_t splits, bool interleaved)
{
    int64_t share = ((width + 15) / 16 + splits - 1) / splits, valid = 0, sum = 0, max = 0;

    for (int64_t row = 0; row < rows; row++) {
        int64_t keys[128] = {0};
        for (int64_t at = 0; at < width; at++) {
            keys[interleaved ? at / 16 % splits : at / 16 / share] += values[row * width + at] >= 0;
            valid += values[row * width + at] >= 0;
        }
        qsort(keys, KW_COUNT(keys), sizeof *keys, compare);
        sum += keys[127];
        max = keys[127] > max ? keys[127] : max;
    }
    expect_integer(line, NULL, "splits", splits);
    expect_ratio(line, NULL, interleaved ? "interleaved" : "blocked", valid ? sum * splits : 1, valid ? valid : 1);
    expect_integer(line, NULL, interleaved ? "interleaved_max_keys" : "blocked_max_keys", max);
}

/* A blend of padding, runs, repeats and values at both ends of int64, different for each seed. */
static void fill_mixed(int64_t count, uint64_t *seed)
{
    double padding = kw_random_unit(seed) * 1.2 - 0.2, following = kw_random_unit(seed);
    uint64_t range = UINT64_C(1) << kw_random_below(seed, 64);
    bool from_top = kw_random_below(seed, 4) == 0;

    for (int64_t i = 0; i < count; i++) {
        int64_t drawn = (int64_t)kw_random_below(seed, range);
        if (kw_random_unit(seed) < padding)
            values[i] = from_top ? INT64_MIN + drawn : -1;
        else if (i > 0 && values[i - 1] < INT64_MAX && kw_random_unit(seed) < following)
            values[i] = values[i - 1] + 1;
        else
            values[i] = from_top ? INT64_MAX - drawn : drawn;
    }
}

static void counts_match_brute_force(void **state)
{
    (void)state;
    for (uint64_t round = 0; round < 400; round++) {
        uint64_t seed = round;
        int64_t rows = 1 + (int64_t)kw_random_below(&seed, round % 100 ? 7 : 2);
        int64_t width = round % 100 ? 1 + (int64_t)kw_random_below(&seed, round % 2 ? 150 : 8) : 2100;
        fill_mixed(rows * width, &seed);

        json_t *pattern = describe(values, rows, width), *table = json_object_get(pattern, "balance");
        check_slots(pattern, rows, width);
        check_rows(pattern, rows, width);
        assert_int_equal(json_array_size(table), 8);
        for (size_t level = 0; level < 8; level++) {
            check_balance(json_array_get(table, level), rows, width, 1 << level, false);
            check_balance(json_array_get(table, level), rows, width, 1 << level, true);
        }
        json_decref(pattern);
    }
}

/* Distinct values below `range`, in random order. */
static void draw_distinct(int64_t *out, int count, int range, uint64_t *seed)
{
    static bool taken[CACHE_SLOTS];

    for (int i = 0; i < count; i++) {
        do
            out[i] = (int64_t)kw_random_below(seed, (uint64_t)range);
        while (taken[out[i]]);
        taken[out[i]] = true;
    }
    for (int i = 0; i < count; i++)
        taken[out[i]] = false;
}

static void fill_profile_row(const char *profile, int64_t *row, uint64_t *seed)
{
    int64_t pages[TOPK / PAGE_SIZE], length = 1 + (int64_t)kw_random_below(seed, TOPK / 4);
    bool shared = strcmp(profile, "shared") == 0, runs = strcmp(profile, "runs") == 0;
    bool padded = strcmp(profile, "padded") == 0;

    draw_distinct(pages, TOPK / PAGE_SIZE, CACHE_PAGES, seed);
    draw_distinct(row, TOPK, shared ? 2 * TOPK : CACHE_SLOTS, seed);
    if (strcmp(profile, "sorted") == 0)
        qsort(row, TOPK, sizeof *row, compare);
    for (int at = 0; at < TOPK; at++) {
        if (shared)
            row[at] *= 131;
        else if (runs)
            row[at] = pages[at / PAGE_SIZE] * PAGE_SIZE + at % PAGE_SIZE;
        else if (padded)
            row[at] = at < length ? pages[0] * PAGE_SIZE + at : -1;
    }
}

static void expect_profile(int64_t rows, const char *profile)
{
    json_t *pattern = describe(values, rows, TOPK);

    expect_text(pattern, "profile", profile);
    json_decref(pattern);
}

/* At 256 rows most scattered entries overlap by chance, which must not read as sharing. */
static void each_profile_is_recognised(void **state)
{
    static const char *const profiles[] = {"scattered", "sorted", "runs", "shared", "padded"};
    static const int64_t row_counts[] = {2, 16, MAX_ROWS};
    uint64_t seed = 1;

    (void)state;
    for (size_t p = 0; p < KW_COUNT(profiles); p++) {
        for (int row = 0; row < MAX_ROWS; row++)
            fill_profile_row(profiles[p], values + row * TOPK, &seed);
        for (size_t i = 0; i < KW_COUNT(row_counts); i++)
            expect_profile(row_counts[i], profiles[p]);
    }
}

static void uneven_rows_and_small_groups_are_recognised(void **state)
{
    uint64_t seed = 2;

    (void)state;
    for (int row = 0; row < MAX_ROWS; row++)
        draw_distinct(values + row * TOPK, TOPK, CACHE_SLOTS, &seed);
    for (int i = 0; i < MAX_ROWS * TOPK; i++)
        values[i] = i / TOPK % 2 && i % TOPK >= TOPK / 2 ? -1 : values[i];
    expect_profile(MAX_ROWS, "ragged");
    for (int row = 1; row < MAX_ROWS; row += 2)
        memcpy(values + row * TOPK + TOPK / 4, values + (row - 1) * TOPK, sizeof(int64_t[3 * TOPK / 4]));
    expect_profile(MAX_ROWS, "alike");
}

static void any_rank_and_empty_shapes(void **state)
{
    int64_t entries[] = {5, 6, 7, 8, 9, 10};
    const struct {
        kw_array array;
        int64_t rows, width;
        const char *verdict;
    } cases[] = {
        {{0, {0}, 1, entries}, 1, 1, "scattered"},
        {{1, {6}, 6, entries}, 1, 6, "mostly sequential"},
        {{3, {3, 1, 2}, 6, entries}, 3, 2, "mostly sequential"},
        {{1, {0}, 0, NULL}, 1, 0, "no valid slots"},
        {{2, {0, INT64_MAX}, 0, NULL}, 0, INT64_MAX, "no valid slots"},
        {{2, {INT64_MAX, 0}, 0, NULL}, INT64_MAX, 0, "no valid slots"},
    };

    (void)state;
    for (size_t i = 0; i < KW_COUNT(cases); i++) {
        json_t *pattern;
        assert_int_equal(kw_pattern_describe(&cases[i].array, INT64_MAX, &pattern, NULL), KW_OK);
        expect_integer(pattern, NULL, "rows", cases[i].rows);
        expect_integer(pattern, NULL, "width", cases[i].width);
        expect_integer(pattern, NULL, "ascending_rows", cases[i].rows);
        expect_integer(pattern, NULL, "unique", (int64_t)cases[i].array.count);
        expect_text(pattern, "verdict", cases[i].verdict);
        json_decref(pattern);
    }
}

static void bad_arguments_are_refused(void **state)
{
    const kw_array sound = {1, {1}, 1, values};
    const kw_array unsound[] = {
        {1, {2}, 1, values}, {2, {-1, -1}, 1, values}, {9, {1}, 1, values}, {3, {INT64_MAX, 2, 0}, 0, values}};
    json_t *pattern;

    (void)state;
    assert_int_equal(kw_pattern_describe(&sound, 0, &pattern, NULL), KW_ERROR_INPUT);
    for (size_t i = 0; i < KW_COUNT(unsound); i++) {
        assert_int_equal(kw_pattern_describe(&unsound[i], PAGE_SIZE, &pattern, NULL), KW_ERROR_INPUT);
        assert_null(pattern);
    }
}

static void report_reads_as_intended(void **state)
{
    int64_t entries[] = {62, 63, 64, 65, 64, 9, 10, -1};
    json_t *pattern = describe(entries, 2, 4);
    kw_text report = {0};

    (void)state;
    expect_ratio(pattern, "steps", "consecutive_share", 4, 5);
    kw_pattern_format(pattern, &report);
    assert_string_equal(kw_text_string(&report),
                        "rows       2 of width 4\n"
                        "valid      7\n"
                        "per row    min 3, median 3, max 4; 0 empty\n"
                        "padding    12.5%, all trailing\n"
                        "slots      6 unique, from 9 to 65; 0 repeated within a row\n"
                        "pages      2 touched, of size 64\n"
                        "ascending  1 of 2 rows, 80.0% of steps\n"
                        "runs       mean 2.3, longest 4; 85.7% of entries are in one\n"
                        "overlap    28.6% with any other row, 28.6% between two rows, 14.3% with the row before\n"
                        "\n"
                        "balance    busiest split over the mean; 1.00 is even\n"
                        "  splits           1      2      4      8     16     32     64    128\n"
                        "  blocked       1.00   2.00   4.00   8.00  16.00  32.00  64.00 128.00\n"
                        "  interleaved   1.00   2.00   4.00   8.00  16.00  32.00  64.00 128.00\n"
                        "\n"
                        "verdict    mostly sequential, shared between rows\n"
                        "tune with  --profile runs\n");
    kw_text_free(&report);
    json_decref(pattern);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_match_brute_force),
        cmocka_unit_test(each_profile_is_recognised),
        cmocka_unit_test(uneven_rows_and_small_groups_are_recognised),
        cmocka_unit_test(any_rank_and_empty_shapes),
        cmocka_unit_test(bad_arguments_are_refused),
        cmocka_unit_test(report_reads_as_intended),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
