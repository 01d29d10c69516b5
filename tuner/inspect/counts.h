/* Exact counts over an index tensor. Shares and the verdict are derived from them in pattern.c. */
#ifndef KW_TUNER_INSPECT_COUNTS_H
#define KW_TUNER_INSPECT_COUNTS_H

#include "core/error.h"

#include <stdint.h>

enum {
    KW_PATTERN_CHUNK_POSITIONS = 16, /* the unit in which the attention kernel deals a row out to its splits */
    KW_PATTERN_SPLIT_LEVELS = 8      /* level i has 1 << i splits */
};

/* rows * width is at most KW_ARRAY_MAX_COUNT, so sums and products of two counts fit in 64 bits. */
typedef struct kw_index_rows {
    const int64_t *values;
    int64_t rows, width;
} kw_index_rows;

/*
 * Valid keys in a row's busiest split. Blocked, each split takes a run of ceil(chunks / splits) chunks. Interleaved,
 * chunk i goes to split i % splits.
 */
typedef struct kw_busiest {
    int64_t sum, max; /* over the rows */
} kw_busiest;

/* What each row shows when read from left to right. A step goes from a valid entry to the next one in its row. */
typedef struct kw_row_counts {
    int64_t valid, min_valid, median_valid, max_valid;
    int64_t empty_rows, ascending_rows;
    int64_t valid_after_padding;
    int64_t steps, descending_steps;
    int64_t runs, longest_run, entries_in_runs; /* a lone entry is a run of 1, but is not "in" a run */
    kw_busiest blocked[KW_PATTERN_SPLIT_LEVELS], interleaved[KW_PATTERN_SPLIT_LEVELS];
} kw_row_counts;

/* Which slots are named, and by how many rows. */
typedef struct kw_slot_counts {
    int64_t unique, min_slot, max_slot, pages;
    int64_t repeats;              /* entries whose slot comes earlier in the same row */
    int64_t shared_entries;       /* entries whose slot another row names too */
    int64_t shared_pairs;         /* the sum, over ordered pairs of different rows, of the slots that both name */
    int64_t shared_with_previous; /* the sum, over rows, of the slots that the row before names too */
} kw_slot_counts;

kw_status kw_count_rows(const kw_index_rows *indices, kw_row_counts *out, kw_error *err);
/* `valid` is the row counts's. */
kw_status kw_count_slots(const kw_index_rows *indices, int64_t valid, int64_t page_size, kw_slot_counts *out,
                         kw_error *err);

#endif
