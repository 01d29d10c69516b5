/*
 * Winners and untimed builds: the variants that are ready to load. Both are read as "entries", JSON objects with
 * kind ("winner" or "build"), kernel, revision, key, variant, arch, cubin and resources. A winner also has device,
 * sm_count, profile, timing, shape, inputs, median_ns, spread_ns, bytes, flops and run.
 */
#ifndef KW_CACHE_ENTRIES_H
#define KW_CACHE_ENTRIES_H

#include "cache/cubins.h"
#include "cache/keys.h"
#include "core/target.h"

typedef enum kw_scope {
    KW_SCOPE_KEY,          /* the key's own entries */
    KW_SCOPE_FAMILY,       /* those of every bucket with the same compiled-in dimensions */
    KW_SCOPE_ALL_REVISIONS /* the key's own, under any revision of its kernel, the latest first */
} kw_scope;

kw_status kw_entries_read(kw_store *store, const kw_key *key, kw_scope scope, json_t **out, kw_error *err);

/* Every entry of a kernel, or of all kernels for NULL. Each also says whether its revision is the `latest`. */
kw_status kw_entries_list(kw_store *store, const char *kernel, json_t **out, kw_error *err);

/* Whether it was timed on this model of GPU, be it a winner of this database or a shipped one. */
bool kw_entry_is_from(const json_t *entry, const kw_device *device);
bool kw_entry_is_winner_on(const json_t *entry, const kw_device *device);

/* The key's winner for this device and exactly this profile; *out is NULL when there is none. */
kw_status kw_entries_read_winner(kw_store *store, const kw_key *key, const kw_device *device, const char *profile,
                                 json_t **out, kw_error *err);

/* Replaces the key's earlier build for the cubin's architecture. */
kw_status kw_entries_write_build(kw_store *store, const kw_key *key, const json_t *variant, const kw_cubin *cubin,
                                 kw_error *err);

#endif
