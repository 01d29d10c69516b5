/* Reading and writing the entries that are ready to load: winners and untimed builds. */
#ifndef KW_CACHE_ENTRIES_H
#define KW_CACHE_ENTRIES_H

#include "cache/cubins.h"
#include "cache/entry.h"
#include "cache/keys.h"

typedef enum kw_scope {
    KW_SCOPE_KEY,   /* the key's own entries */
    KW_SCOPE_SERIES /* those of every bucket with the same compiled-in dimensions */
} kw_scope;

/*
 * These add to `out`, which the caller frees whatever the result. A "place" holds one entry in each revision: it is a
 * key, with a device and a profile or with an architecture. A revision "inherits" the newest entry of each place that
 * it has none for itself.
 */

/* The entries of the key's revision, and those that it inherits. */
kw_status kw_entries_read(kw_store *store, const kw_key *key, kw_scope scope, kw_entries *out, kw_error *err);

/* What a revision inherits, under any key. */
kw_status kw_entries_read_inherited(kw_store *store, const char *kernel, const char *revision, kw_entries *out,
                                    kw_error *err);

/* Every entry of a kernel, or of all kernels for NULL, but for the originals of those that were carried over. */
kw_status kw_entries_list(kw_store *store, const char *kernel, kw_entries *out, kw_error *err);

/* The key's sound winner for this device and exactly this profile, or one of the kind KW_ENTRY_NONE. */
kw_status kw_entries_read_winner(kw_store *store, const kw_key *key, const kw_device *device, const char *profile,
                                 kw_entry *out, kw_error *err);

/* Replaces the key's earlier build for the cubin's architecture. */
kw_status kw_entries_write_build(kw_store *store, const kw_key *key, const json_t *variant, const kw_cubin *cubin,
                                 kw_error *err);

/*
 * Copies an inherited entry to the key's revision, where `variant` compiles to `cubin`, which has the entry's machine
 * code. A winner keeps its time.
 */
kw_status kw_entries_carry(kw_store *store, const kw_key *key, const kw_entry *entry, const json_t *variant,
                           const kw_cubin *cubin, bool is_unchecked, kw_error *err);

/* Records that a winner has passed these checks. */
kw_status kw_entries_confirm(kw_store *store, const kw_entry *winner, const char *checks, kw_error *err);

/* Seals the winner that a run has just written. Call it inside that transaction. */
kw_status kw_entries_seal_winner(kw_store *store, int64_t run, kw_error *err);

#endif
