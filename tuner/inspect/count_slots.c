/* Each row's valid slots are parted into first mentions and repeats, and both lists are sorted. A slot then occurs
 * among the first mentions once for each row that names it, so no entry has to carry its row number. */
#include "tuner/inspect/counts.h"

#include <stdlib.h>
#include <string.h>

typedef struct slot_list {
    int64_t *slots;
    int64_t count;
} slot_list;

static int ascending(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static void sort_slots(slot_list list)
{
    qsort(list.slots, (size_t)list.count, sizeof *list.slots, ascending);
}

/* `firsts` grows up from the start of one buffer and `repeats` down from its end. The gap between them is exactly the
 * size of the valid entries still to come, so the row is sorted there. */
static void part_row(const int64_t *row, int64_t width, slot_list *firsts, slot_list *repeats, int64_t *scratch)
{
    slot_list sorted = {firsts->slots + firsts->count, 0};
    int64_t repeated = 0, previous = -1;

    for (int64_t at = 0; at < width; at++)
        if (row[at] >= 0)
            sorted.slots[sorted.count++] = row[at];
    sort_slots(sorted);
    for (int64_t i = 0; i < sorted.count; i++) {
        int64_t slot = sorted.slots[i];
        if (slot == previous)
            scratch[repeated++] = slot;
        else
            firsts->slots[firsts->count++] = slot;
        previous = slot;
    }
    repeats->slots -= repeated;
    repeats->count += repeated;
    memcpy(repeats->slots, scratch, (size_t)repeated * sizeof *scratch);
}

/* Both lists ascend, and have no repeats. */
static int64_t count_common(const int64_t *a, const int64_t *a_end, const int64_t *b, const int64_t *b_end)
{
    int64_t common = 0;

    while (a < a_end && b < b_end) {
        int order = ascending(a, b);
        common += order == 0;
        a += order <= 0;
        b += order >= 0;
    }
    return common;
}

/* Drops the list's leading copies of `slot`, and counts them. */
static int64_t take_slot(slot_list *list, int64_t slot)
{
    int64_t copies = 0;

    while (copies < list->count && list->slots[copies] == slot)
        copies++;
    list->slots += copies;
    list->count -= copies;
    return copies;
}

static void count_sorted(slot_list firsts, slot_list repeats, int64_t page_size, kw_slot_counts *out)
{
    int64_t previous_page = -1;

    out->repeats = repeats.count;
    while (firsts.count > 0) {
        int64_t slot = firsts.slots[0], page = slot / page_size;
        int64_t rows = take_slot(&firsts, slot), entries = rows + take_slot(&repeats, slot);
        if (out->unique++ == 0)
            out->min_slot = slot;
        out->max_slot = slot;
        out->pages += page != previous_page;
        out->shared_entries += rows > 1 ? entries : 0;
        out->shared_pairs += rows * (rows - 1);
        previous_page = page;
    }
}

kw_status kw_count_slots(const kw_index_rows *indices, int64_t valid, int64_t page_size, kw_slot_counts *out,
                         kw_error *err)
{
    *out = (kw_slot_counts){.min_slot = -1, .max_slot = -1};
    if (valid == 0)
        return KW_OK;
    int64_t *buffer = calloc((size_t)(valid + indices->width), sizeof *buffer);
    if (!buffer)
        return kw_fail_memory(err);

    int64_t *scratch = buffer + valid; /* for one row's repeats */
    slot_list firsts = {buffer, 0}, repeats = {buffer + valid, 0};
    const int64_t *previous = buffer;
    for (int64_t row = 0; row < indices->rows; row++) {
        const int64_t *own = buffer + firsts.count;
        part_row(indices->values + row * indices->width, indices->width, &firsts, &repeats, scratch);
        out->shared_with_previous += count_common(previous, own, own, buffer + firsts.count);
        previous = own;
    }
    sort_slots(firsts);
    sort_slots(repeats);
    count_sorted(firsts, repeats, page_size, out);
    free(buffer);
    return KW_OK;
}
