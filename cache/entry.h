/* A variant that is on record for a key: a winner, an untimed build, or a winner that is shipped as text. */
#ifndef KW_CACHE_ENTRY_H
#define KW_CACHE_ENTRY_H

#include "core/json.h"
#include "core/target.h"

#include <stdint.h>

typedef enum kw_entry_kind {
    KW_ENTRY_NONE,
    KW_ENTRY_WINNER,
    KW_ENTRY_BUILD,
    KW_ENTRY_SHIPPED
} kw_entry_kind;

/* Text that an entry lacks is "". */
typedef struct kw_entry {
    kw_entry_kind kind;
    const char *kernel, *revision, *key, *series, *arch;
    json_t *variant;
    bool is_latest; /* its revision is the one last stored under the kernel's name */

    /* Not in a shipped winner. */
    const char *cubin, *code_hash;
    json_t *resources;
    bool is_damaged; /* it fails its seal, so the cubin may be another key's */

    /* Not in a build. */
    const char *device, *profile, *timing;
    int sm_count;
    double median_ns;

    /* In a stored winner alone. */
    const char *shape, *inputs;
    const char *checks; /* identifies those that it passed */
    bool is_unchecked;  /* it was carried to a revision with other checks, and awaits them */
    double spread_ns, bytes, flops;
    int64_t run;

    json_t *row; /* owns all of the above */
} kw_entry;

/* Starts as {0}. */
typedef struct kw_entries {
    kw_entry *items;
    size_t count, capacity;
} kw_entries;

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define KW_FOR_EACH_ENTRY(entry, list) for (kw_entry *entry = (list)->items; entry != kw_entries_end(list); entry++)

static inline kw_entry *kw_entries_end(const kw_entries *list)
{
    return list->count ? list->items + list->count : list->items;
}

/* Keeps a reference to `row`, which is a row of the database or a shipped line. */
kw_entry kw_entry_from_row(kw_entry_kind kind, json_t *row);
kw_entry kw_entry_copy(const kw_entry *entry);
void kw_entry_free(kw_entry *entry);

/* Takes over `entry`, whatever the result. */
kw_status kw_entries_add(kw_entries *list, kw_entry entry, kw_error *err);
void kw_entries_free(kw_entries *list);

/* "winner", "build" or "shipped" */
const char *kw_entry_kind_name(kw_entry_kind kind);

/* Whether it was timed on this model of GPU. */
bool kw_entry_is_from(const kw_entry *entry, const kw_device *device);

/* The GPU that it was timed on or built for, as far as the entry tells. False if its architecture is unknown. */
bool kw_entry_device(const kw_entry *entry, kw_device *out);

#endif
