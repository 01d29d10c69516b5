#include "tuner/coverage.h"

#include "core/parallel.h"
#include "runtime/rank.h"

#include <stdlib.h>
#include <string.h>

/* One series on one model of GPU, or on an architecture that has only builds. */
typedef struct area {
    const kw_coverage *coverage;
    kw_entries entries; /* of the series, borrowed */
    kw_device device;
    kw_shape *shapes;
    size_t count;
    bool is_cut_short;

    kw_database database;
    int filled;
    kw_far_visitor *visit;
    void *user;
} area;

typedef kw_status area_work(area *a, kw_error *err);

static kw_wish wish_for(area *a, const kw_shape *shape)
{
    const kw_coverage *coverage = a->coverage;

    return (kw_wish){
        .key = {coverage->signature, coverage->revision, *shape},
        .device = &a->device,
        .profile = KW_DEFAULT_PROFILE,
        .database = &a->database,
        .maker = coverage->maker,
    };
}

static void add_shape(area *a, const kw_shape *shape)
{
    a->is_cut_short |= a->count == KW_MAX_COVERED_KEYS;
    if (!a->is_cut_short)
        a->shapes[a->count++] = kw_shape_largest(a->coverage->signature, shape);
}

static void list_shapes(area *a, const kw_shape *member)
{
    const kw_signature *signature = a->coverage->signature;
    const json_t *text;
    kw_shape shape;
    kw_span span;
    size_t i;

    a->count = 0;
    a->is_cut_short = false;
    json_array_foreach (a->coverage->shapes, i, text)
        if (kw_shape_parse(signature, json_string_value(text), KW_NEED_KEY, &shape, NULL) == KW_OK &&
            kw_shape_same_series(signature, &shape, member))
            add_shape(a, &shape);
    if (i > 0)
        return;
    for (int d = 0; d < signature->dim_count; d++) {
        const kw_dim *dim = &signature->dims[d];
        span.dims[d] = dim->kind == KW_DIM_BUCKET ? (kw_bounds){dim->min, dim->max}
                                                  : (kw_bounds){member->values[d], member->values[d]};
    }
    shape = kw_span_first(signature, &span);
    do
        add_shape(a, &shape);
    while (!a->is_cut_short && kw_span_next(signature, &span, &shape));
}

/* Whether an earlier entry stands for its GPU. Winners come first, so a build adds only an architecture with none. */
static bool is_covered(const kw_entries *entries, const kw_entry *entry)
{
    for (const kw_entry *other = entries->items; other < entry; other++)
        if (strcmp(other->arch, entry->arch) == 0 &&
            (entry->kind == KW_ENTRY_BUILD ||
             (strcmp(other->device, entry->device) == 0 && other->sm_count == entry->sm_count)))
            return true;
    return false;
}

static kw_status work_on_devices(area *a, const kw_entries *witnesses, area_work *work, kw_error *err)
{
    KW_FOR_EACH_ENTRY (entry, witnesses)
        if (!is_covered(witnesses, entry) && kw_entry_device(entry, &a->device))
            KW_TRY(work(a, err));
    return KW_OK;
}

static int by_series(const void *first, const void *second)
{
    const kw_entry *a = first, *b = second;
    int order = strverscmp(a->series, b->series);

    if (order == 0)
        order = (int)a->kind - (int)b->kind;
    if (order == 0)
        order = strcmp(a->device, b->device);
    return order ? order : strverscmp(a->key, b->key);
}

static kw_status work_on_series(area *a, const kw_entries *all, area_work *work, kw_error *err)
{
    for (size_t first = 0, end; first < all->count; first = end) {
        kw_shape member;
        for (end = first; end < all->count && strcmp(all->items[end].series, all->items[first].series) == 0;)
            end++;
        a->entries = (kw_entries){.items = all->items + first, .count = end - first};
        if (kw_shape_parse(a->coverage->signature, all->items[first].key, KW_NEED_KEY, &member, NULL) != KW_OK)
            continue;
        list_shapes(a, &member);
        KW_TRY(work_on_devices(a, &a->entries, work, err));
    }
    return KW_OK;
}

/* The named shapes may be in series with no entry. They are covered for every GPU that the kernel has one for. */
static kw_status work_on_named(area *a, const kw_entries *all, area_work *work, kw_error *err)
{
    const json_t *shapes = a->coverage->shapes;

    for (size_t next = 0; next < json_array_size(shapes);) {
        for (a->count = 0; a->count < KW_MAX_COVERED_KEYS && next < json_array_size(shapes); a->count++)
            KW_TRY(kw_shape_parse(a->coverage->signature, json_string_value(json_array_get(shapes, next++)),
                                  KW_NEED_KEY, &a->shapes[a->count], err));
        a->device = *a->coverage->device;
        KW_TRY(all->count > 0 ? work_on_devices(a, all, work, err) : work(a, err));
    }
    return KW_OK;
}

static kw_status cover(area *a, area_work *work, bool adds_series, kw_error *err)
{
    const kw_coverage *coverage = a->coverage;
    kw_entries all = {0};

    a->database = kw_database_borrow(coverage->store);
    if (!(a->shapes = reallocarray(NULL, KW_MAX_COVERED_KEYS, sizeof *a->shapes)))
        return kw_fail_memory(err);
    kw_status status = kw_entries_list(coverage->store, coverage->signature->name, &all, err);
    if (all.count > 0)
        qsort(all.items, all.count, sizeof *all.items, by_series);
    if (status == KW_OK && adds_series && json_array_size(coverage->shapes) > 0)
        status = work_on_named(a, &all, work, err);
    else if (status == KW_OK)
        status = work_on_series(a, &all, work, err);
    kw_entries_free(&all);
    free(a->shapes);
    return status;
}

/* The best entry of a tier that libkernwright_rt can load; its `entry` is NULL if there is none. */
static kw_status find_best(const area *a, const kw_wish *wish, kw_tier tier, kw_candidate *out, kw_error *err)
{
    kw_ranking ranking;

    out->entry = NULL;
    kw_status status = kw_rank(wish, tier, &a->entries, NULL, &ranking, err);
    for (size_t i = 0; !out->entry && i < ranking.count; i++)
        if (kw_entry_is_current(ranking.items[i].entry, wish))
            *out = ranking.items[i];
    free(ranking.items);
    return status;
}

/* With no script, only the distance can tell near from far. */
static kw_status is_far(area *a, const kw_shape *shape, bool *out, kw_error *err)
{
    const kw_wish wish = wish_for(a, shape);
    kw_candidate best;

    *out = false;
    KW_TRY(find_best(a, &wish, KW_TIER_WINNER, &best, err));
    if (!best.entry)
        KW_TRY(find_best(a, &wish, KW_TIER_UNTIMED, &best, err));
    if (best.entry)
        return KW_OK;
    KW_TRY(find_best(a, &wish, KW_TIER_FAR, &best, err));
    *out = best.entry && (!wish.key.signature->borrows ||
                          kw_shape_distance(wish.key.signature, shape, &best.shape) > KW_NEAR_DOUBLINGS ||
                          (wish.maker && !wish.maker->can_borrow(wish.maker, &wish, best.entry->variant, &best.shape)));
    return KW_OK;
}

static kw_status find_far(area *a, kw_error *err)
{
    kw_shape *shapes = reallocarray(NULL, a->count + 1, sizeof *shapes);
    kw_far_buckets far = {a->entries.items[0].series, *a->device.name ? a->device.name : a->device.target.arch, shapes,
                          0};
    kw_status status = shapes ? KW_OK : kw_fail_memory(err);

    for (size_t i = 0; status == KW_OK && i < a->count; i++) {
        bool found;
        status = is_far(a, &a->shapes[i], &found, err);
        if (found)
            shapes[far.count++] = a->shapes[i];
    }
    if (status == KW_OK && far.count > 0)
        a->visit(a->user, a->coverage, &far);
    free(shapes);
    return status;
}

kw_status kw_coverage_find_far(const kw_coverage *coverage, kw_far_visitor *visit, void *user, kw_error *err)
{
    return cover(&(area){.coverage = coverage, .visit = visit, .user = user}, find_far, false, err);
}

static kw_status write_build(area *a, const kw_wish *wish, const kw_choice *choice, kw_error *err)
{
    kw_store *store = kw_database_begin_write(&a->database);
    kw_error why;

    kw_status status = kw_entries_write_build(store, &wish->key, choice->variant, &choice->cubin, &why);
    a->filled++;
    kw_database_end_write(&a->database, status, &why);
    return status == KW_OK ? KW_OK : kw_fail(err, status, "%s", why.message);
}

static kw_status fill_bucket(void *user, size_t number, kw_error *err)
{
    area *a = user;
    kw_wish wish = wish_for(a, &a->shapes[number]);
    kw_choice full, small;

    kw_status status = kw_choose(&wish, &full, err);
    wish.maker = NULL;
    bool is_served = kw_choose(&wish, &small, NULL) == KW_OK && small.origin == full.origin &&
                     strcmp(small.cubin.hash.hex, full.cubin.hash.hex) == 0;
    if (status == KW_ERROR_INPUT ||
        status == KW_ERROR_NOT_FOUND) /* the script declines the bucket, or all is refuted */
        status = KW_OK;
    else if (status == KW_OK && full.has_failed_to_compile)
        status =
            kw_fail(err, KW_ERROR_COMPILE, "cannot fill a bucket: passed over %s", kw_text_string(&full.passed_over));
    else if (status == KW_OK && !is_served)
        status = write_build(a, &wish, &full, err);
    kw_choice_free(&full);
    kw_choice_free(&small);
    return status;
}

static kw_status fill(area *a, kw_error *err)
{
    if (a->is_cut_short)
        return kw_fail(err, KW_ERROR_INPUT,
                       "a series of %s has more buckets than the limit of %d; name those to fill with --shape",
                       a->coverage->signature->name, KW_MAX_COVERED_KEYS);
    return kw_parallel_run(a->count, a->coverage->threads, fill_bucket, a, err);
}

kw_status kw_coverage_fill(const kw_coverage *coverage, int *filled, kw_error *err)
{
    area a = {.coverage = coverage};

    kw_status status = cover(&a, fill, true, err);
    *filled += a.filled;
    return status;
}
