/* From the counts to shares, a verdict and JSON. */
#include "tuner/inspect/pattern.h"

#include "tuner/inspect/counts.h"

#include <inttypes.h>

/* Halfway between unrelated rows (near 0) and the `shared` profile (0.5). The plain overlap share cannot tell them
 * apart: 256 random rows of 2,048 in half a million slots already overlap by 62%. */
#define SHARED_PAIR_SHARE 0.25
/* Halfway between full rows and the `ragged` profile. */
#define RAGGED_PADDING_SHARE 0.15
/* Random order gives 0.5. */
#define SORTED_STEP_SHARE 0.9

typedef struct counts {
    kw_index_rows indices;
    int64_t page_size;
    kw_row_counts rows;
    kw_slot_counts slots;
} counts;

typedef struct verdict {
    const char *phrase, *profile;
} verdict;

/* 0 of 0 is 0, because JSON has no NaN. */
static double ratio(int64_t part, int64_t whole)
{
    return whole > 0 ? (double)part / (double)whole : 0;
}

static int64_t entry_count(const counts *c)
{
    return c->indices.rows * c->indices.width;
}

static double padding_share(const counts *c)
{
    return ratio(entry_count(c) - c->rows.valid, entry_count(c));
}

static double consecutive_share(const counts *c)
{
    return ratio(c->rows.valid - c->rows.runs, c->rows.steps);
}

static double ascending_share(const counts *c)
{
    return ratio(c->rows.steps - c->rows.descending_steps, c->rows.steps);
}

static double pair_share(const counts *c)
{
    int64_t other_rows = c->indices.rows - c->rows.empty_rows - 1;

    return ratio(c->slots.shared_pairs, (c->rows.valid - c->slots.repeats) * other_rows);
}

static double neighbour_share(const counts *c)
{
    return ratio(c->slots.shared_with_previous, c->rows.valid - c->slots.repeats);
}

static verdict judge(const counts *c)
{
    bool sequential = consecutive_share(c) > 0.5, shared = pair_share(c) >= SHARED_PAIR_SHARE;

    if (c->rows.valid == 0)
        return (verdict){"no valid slots", "padded"};
    if (padding_share(c) >= 0.5)
        return (verdict){sequential ? "mostly padding, the rest mostly sequential" : "mostly padding", "padded"};
    if (sequential)
        return (verdict){shared ? "mostly sequential, shared between rows" : "mostly sequential", "runs"};
    if (ascending_share(c) >= SORTED_STEP_SHARE)
        return (verdict){shared ? "ascending with gaps, shared between rows" : "ascending with gaps", "sorted"};
    if (shared)
        return (verdict){"unordered, shared between rows", "shared"};
    if (neighbour_share(c) >= SHARED_PAIR_SHARE)
        return (verdict){"unordered, shared between neighbouring rows", "alike"};
    if (padding_share(c) >= RAGGED_PADDING_SHARE)
        return (verdict){"scattered, in rows of uneven length", "ragged"};
    return (verdict){"scattered", "scattered"};
}

/* Jansson's setters take NULL for the object or the value and report it, so one flag covers every allocation. */
typedef struct writer {
    json_t *object;
    bool *failed;
} writer;

static void put(writer to, const char *key, json_t *value)
{
    if (json_object_set_new(to.object, key, value) != 0)
        *to.failed = true;
}

static writer put_group(writer to, const char *key)
{
    put(to, key, json_object());
    return (writer){json_object_get(to.object, key), to.failed};
}

static void put_rows(writer root, const counts *c)
{
    writer per_row = put_group(root, "valid_per_row");
    put(per_row, "min", json_integer(c->rows.min_valid));
    put(per_row, "median", json_integer(c->rows.median_valid));
    put(per_row, "max", json_integer(c->rows.max_valid));
    put(per_row, "empty_rows", json_integer(c->rows.empty_rows));

    writer padding = put_group(root, "padding");
    put(padding, "share", json_real(padding_share(c)));
    put(padding, "trailing", json_boolean(c->rows.valid_after_padding == 0));

    writer steps = put_group(root, "steps");
    put(steps, "ascending_share", json_real(ascending_share(c)));
    put(steps, "consecutive_share", json_real(consecutive_share(c)));

    writer runs = put_group(root, "runs");
    put(runs, "mean", json_real(ratio(c->rows.valid, c->rows.runs)));
    put(runs, "longest", json_integer(c->rows.longest_run));
    put(runs, "share", json_real(ratio(c->rows.entries_in_runs, c->rows.valid)));
}

static void put_slots(writer root, const counts *c)
{
    writer slots = put_group(root, "slots");
    put(slots, "min", json_integer(c->slots.min_slot));
    put(slots, "max", json_integer(c->slots.max_slot));
    put(slots, "repeats", json_integer(c->slots.repeats));

    writer pages = put_group(root, "pages");
    put(pages, "size", json_integer(c->page_size));
    put(pages, "touched", json_integer(c->slots.pages));

    writer overlap = put_group(root, "overlap");
    put(overlap, "share", json_real(ratio(c->slots.shared_entries, c->rows.valid)));
    put(overlap, "pair_share", json_real(pair_share(c)));
    put(overlap, "neighbour_share", json_real(neighbour_share(c)));
}

/* With no keys at all, no split is busier than another. */
static double imbalance(kw_busiest busiest, int64_t splits, int64_t valid)
{
    return valid > 0 ? ratio(busiest.sum * splits, valid) : 1;
}

static void put_balance(writer root, const kw_row_counts *rows)
{
    put(root, "balance", json_array());
    json_t *table = json_object_get(root.object, "balance");

    for (int level = 0; level < KW_PATTERN_SPLIT_LEVELS; level++) {
        int64_t splits = 1 << level;
        writer line = {json_object(), root.failed};
        put(line, "splits", json_integer(splits));
        put(line, "blocked", json_real(imbalance(rows->blocked[level], splits, rows->valid)));
        put(line, "interleaved", json_real(imbalance(rows->interleaved[level], splits, rows->valid)));
        put(line, "blocked_max_keys", json_integer(rows->blocked[level].max));
        put(line, "interleaved_max_keys", json_integer(rows->interleaved[level].max));
        if (json_array_append_new(table, line.object) != 0)
            *root.failed = true;
    }
}

/* NULL when memory runs out. */
static json_t *counts_to_json(const counts *c)
{
    bool failed = false;
    writer root = {json_object(), &failed};
    verdict found = judge(c);

    put(root, "rows", json_integer(c->indices.rows));
    put(root, "width", json_integer(c->indices.width));
    put(root, "valid", json_integer(c->rows.valid));
    put(root, "unique", json_integer(c->slots.unique));
    put(root, "ascending_rows", json_integer(c->rows.ascending_rows));
    put_rows(root, c);
    put_slots(root, c);
    put_balance(root, &c->rows);
    put(root, "verdict", json_string(found.phrase));
    put(root, "profile", json_string(found.profile));
    if (!failed)
        return root.object;
    json_decref(root.object);
    return NULL;
}

/* A scalar is one row of width 1. The array need not come from kw_array_read, so its shape is checked here. */
static kw_status view_as_rows(const kw_array *array, kw_index_rows *out, kw_error *err)
{
    bool sound = array->rank >= 0 && array->rank <= KW_ARRAY_MAX_RANK && array->count <= KW_ARRAY_MAX_COUNT;
    int64_t count = 1;

    *out = (kw_index_rows){array->values, 1, 1};
    for (int axis = 0; sound && axis < array->rank; axis++) {
        out->rows = count;
        out->width = array->extents[axis];
        sound = out->width >= 0 && !__builtin_mul_overflow(out->rows, out->width, &count);
    }
    if (!sound || (size_t)count != array->count)
        return kw_fail(err, KW_ERROR_INPUT, "an index tensor needs extents that multiply to its count, of %d at most",
                       KW_ARRAY_MAX_COUNT);
    return KW_OK;
}

kw_status kw_pattern_describe(const kw_array *indices, int64_t page_size, json_t **out, kw_error *err)
{
    counts c = {.page_size = page_size};

    *out = NULL;
    if (page_size < 1)
        return kw_fail(err, KW_ERROR_INPUT, "the page size is %" PRId64 "; give 1 or more slots", page_size);
    KW_TRY(view_as_rows(indices, &c.indices, err));
    KW_TRY(kw_count_rows(&c.indices, &c.rows, err));
    KW_TRY(kw_count_slots(&c.indices, c.rows.valid, page_size, &c.slots, err));
    *out = counts_to_json(&c);
    return *out ? KW_OK : kw_fail_memory(err);
}
