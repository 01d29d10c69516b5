#include "tuner/inspect/counts.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t divide_up(int64_t count, int64_t unit)
{
    return (count + unit - 1) / unit;
}

/* Returns the row's valid count. */
static int64_t count_order(const int64_t *row, int64_t width, kw_row_counts *counts)
{
    int64_t valid = 0, descents = 0, previous = -1, run = 0;

    for (int64_t at = 0; at < width; at++) {
        if (row[at] < 0) {
            run = 0;
            continue;
        }
        run = run > 0 && row[at] - previous == 1 ? run + 1 : 1; /* previous + 1 could overflow */
        counts->runs += run == 1;
        counts->entries_in_runs += run == 2 ? 2 : run > 2;
        counts->longest_run = larger(counts->longest_run, run);
        counts->valid_after_padding += at > valid;
        descents += row[at] < previous;
        previous = row[at];
        valid++;
    }
    counts->valid += valid;
    counts->empty_rows += valid == 0;
    counts->ascending_rows += descents == 0;
    counts->steps += larger(valid - 1, 0);
    counts->descending_steps += descents;
    return valid;
}

/* Split s takes `share` chunks at the most: from chunk s * split_stride on, chunk_stride apart. */
static void add_busiest(const uint8_t *chunk_keys, int64_t chunks, int64_t splits, bool interleaved, kw_busiest *total)
{
    int64_t share = divide_up(chunks, splits), busiest = 0;
    int64_t split_stride = interleaved ? 1 : share, chunk_stride = interleaved ? splits : 1;

    for (int64_t split = 0; split < splits && split * split_stride < chunks; split++) {
        int64_t keys = 0;
        for (int64_t taken = 0, at = split * split_stride; taken < share && at < chunks; taken++, at += chunk_stride)
            keys += chunk_keys[at];
        busiest = larger(busiest, keys);
    }
    total->sum += busiest;
    total->max = larger(total->max, busiest);
}

static void count_balance(const int64_t *row, int64_t width, uint8_t *chunk_keys, kw_row_counts *counts)
{
    int64_t chunks = divide_up(width, KW_PATTERN_CHUNK_POSITIONS);

    memset(chunk_keys, 0, (size_t)chunks);
    for (int64_t at = 0; at < width; at++)
        chunk_keys[at / KW_PATTERN_CHUNK_POSITIONS] += row[at] >= 0;
    for (int level = 0; level < KW_PATTERN_SPLIT_LEVELS; level++) {
        add_busiest(chunk_keys, chunks, 1 << level, false, &counts->blocked[level]);
        add_busiest(chunk_keys, chunks, 1 << level, true, &counts->interleaved[level]);
    }
}

/* The valid count of the row that would be at `rank`, from 0, if the rows were sorted by it. */
static int64_t valid_at_rank(const uint32_t *rows_by_valid, int64_t rank)
{
    int64_t valid = 0;

    while (rank >= rows_by_valid[valid])
        rank -= rows_by_valid[valid++];
    return valid;
}

kw_status kw_count_rows(const kw_index_rows *indices, kw_row_counts *out, kw_error *err)
{
    int64_t rows = indices->rows, width = indices->width;
    kw_status status = KW_OK;

    *out = (kw_row_counts){0};
    if (rows == 0 || width == 0) {
        out->empty_rows = out->ascending_rows = rows;
        return KW_OK;
    }
    uint32_t *rows_by_valid = calloc((size_t)width + 1, sizeof *rows_by_valid);
    uint8_t *chunk_keys = malloc((size_t)divide_up(width, KW_PATTERN_CHUNK_POSITIONS));
    if (!rows_by_valid || !chunk_keys) {
        status = kw_fail_memory(err);
        goto done;
    }
    for (int64_t row = 0; row < rows; row++) {
        rows_by_valid[count_order(indices->values + row * width, width, out)]++;
        count_balance(indices->values + row * width, width, chunk_keys, out);
    }
    out->min_valid = valid_at_rank(rows_by_valid, 0);
    out->median_valid = valid_at_rank(rows_by_valid, (rows - 1) / 2);
    out->max_valid = valid_at_rank(rows_by_valid, rows - 1);
done:
    free(chunk_keys);
    free(rows_by_valid);
    return status;
}
