#include "runtime/rank.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* How an entry compares with what is wished for. Each rank below is a sum whose weights say what counts most. */
typedef struct likeness {
    double other_profile; /* 0 for the wish's, 1 for "default", and otherwise INFINITY */
    double distance;      /* in doublings */
    bool is_same_series, is_here, is_stale, is_build, is_shipped;
    bool is_same_arch, runs_here;
    bool is_like_arch; /* the same, or the same without its own instructions: sm_100 for sm_100a */
} likeness;

bool kw_entry_is_current(const kw_entry *entry, const kw_wish *wish)
{
    return entry->kind != KW_ENTRY_SHIPPED && strcmp(entry->revision, wish->key.revision) == 0;
}

static likeness compare(const kw_wish *wish, const kw_entry *entry, const kw_shape *own, const kw_shape *other)
{
    const kw_signature *signature = wish->key.signature;
    const kw_target *target = &wish->device->target;

    return (likeness){
        .other_profile = strcmp(entry->profile, wish->profile) == 0        ? 0
                         : strcmp(entry->profile, KW_DEFAULT_PROFILE) == 0 ? 1
                                                                           : INFINITY,
        .distance = kw_shape_distance(signature, own, other),
        .is_same_series = kw_shape_same_series(signature, own, other),
        .is_here = kw_entry_is_from(entry, wish->device),
        .is_same_arch = strcmp(entry->arch, target->arch) == 0,
        .is_like_arch = kw_target_sm(entry->arch) == target->sm && strstr(target->arch, entry->arch),
        .runs_here = kw_target_runs(target, entry->arch),
        .is_stale = strcmp(entry->revision, wish->key.revision) != 0,
        .is_build = entry->kind == KW_ENTRY_BUILD,
        .is_shipped = entry->kind == KW_ENTRY_SHIPPED,
    };
}

/* INFINITY for an entry that does not belong in the tier. */
static double rank(kw_tier tier, const likeness *it, bool is_own_key)
{
    bool can_load = it->runs_here && !it->is_shipped;
    bool is_neighbour = it->is_same_series && !is_own_key && !it->is_build;

    switch (tier) {
    case KW_TIER_WINNER:
        return is_own_key && can_load && it->is_here ? 2 * it->other_profile + it->is_stale : INFINITY;
    case KW_TIER_UNTIMED:
        if (!is_own_key || !can_load || it->is_here)
            return INFINITY;
        return 8 * !it->is_same_arch + 2 * (it->is_build ? 2 : it->other_profile) + it->is_stale;
    case KW_TIER_HINT:
        if (!is_own_key || !(it->is_shipped ? it->is_like_arch : it->is_here))
            return INFINITY;
        return 8 * it->other_profile + 4 * !it->is_here + 2 * it->is_stale + it->is_shipped;
    case KW_TIER_NEAR:
        if (!is_neighbour || it->distance > KW_NEAR_DOUBLINGS || !(it->is_here || it->is_like_arch))
            return INFINITY;
        return 8 * it->other_profile + 4 * !it->is_here + it->distance + 2e-6 * it->is_stale + 1e-6 * it->is_shipped;
    case KW_TIER_FAR:
        if (!is_neighbour || !can_load || it->is_stale)
            return INFINITY;
        return 1e3 * !it->is_here + it->distance + 1e-6 * it->other_profile;
    default:
        return it->is_build ? INFINITY : it->distance + !it->is_here;
    }
}

static bool is_same_key(const kw_signature *signature, const kw_shape *a, const kw_shape *b)
{
    for (int i = 0; i < signature->dim_count; i++)
        if (signature->dims[i].kind != KW_DIM_FREE && a->values[i] != b->values[i])
            return false;
    return true;
}

/* An older revision may have had other dimensions or buckets. A key that no longer reads is of no use. */
static void add_candidates(const kw_wish *wish, kw_tier tier, const kw_entries *entries, kw_ranking *ranking)
{
    const kw_signature *signature = wish->key.signature;
    const kw_shape own = kw_shape_largest(signature, &wish->key.shape);

    KW_FOR_EACH_ENTRY (entry, entries) {
        kw_candidate *next = &ranking->items[ranking->count];
        if (kw_shape_parse(signature, entry->key, KW_NEED_KEY, &next->shape, NULL) != KW_OK)
            continue;
        next->shape = kw_shape_largest(signature, &next->shape);
        const likeness it = compare(wish, entry, &own, &next->shape);
        next->entry = entry;
        next->rank = rank(tier, &it, is_same_key(signature, &own, &next->shape));
        next->place = ranking->count;
        ranking->count += next->rank < INFINITY;
    }
}

static int best_first(const void *a, const void *b)
{
    const kw_candidate *first = a, *second = b;

    if (first->rank != second->rank)
        return first->rank < second->rank ? -1 : 1;
    return first->place < second->place ? -1 : 1;
}

kw_status kw_rank(const kw_wish *wish, kw_tier tier, const kw_entries *stored, const kw_entries *shipped,
                  kw_ranking *out, kw_error *err)
{
    const kw_entries none = {0}, *lists[] = {stored ? stored : &none, shipped ? shipped : &none};

    *out = (kw_ranking){.items = reallocarray(NULL, lists[0]->count + lists[1]->count + 1, sizeof *out->items)};
    if (!out->items)
        return kw_fail_memory(err);
    for (size_t i = 0; i < KW_COUNT(lists); i++)
        add_candidates(wish, tier, lists[i], out);
    qsort(out->items, out->count, sizeof *out->items, best_first);
    return KW_OK;
}
