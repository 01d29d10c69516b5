/* Revisions and keys: what everything else in the database belongs to. */
#ifndef KW_CACHE_KEYS_H
#define KW_CACHE_KEYS_H

#include "cache/store.h"
#include "core/hash.h"
#include "core/shape.h"

/* Milliseconds since 1970, as an SQL expression. */
#define KW_SQL_NOW "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)"

/* Whether the revision `r` is the one last stored under its kernel's name, as an SQL expression. */
#define KW_SQL_IS_LATEST                                                                                               \
    "(r.id IS (SELECT id FROM revision WHERE kernel = r.kernel AND stored_at NOT NULL "                                \
    "ORDER BY stored_at DESC, hash LIMIT 1))"

/* One key of one revision of a kernel. */
typedef struct kw_key {
    const kw_signature *signature;
    const char *revision;
    kw_shape shape; /* any shape under the key */
} kw_key;

/* The name that a profile's winners are kept under: a script's first profile, like NULL, is the default. */
const char *kw_profile_stored_name(const kw_signature *signature, const char *profile);

/* The key in one of its forms, as a JSON string. */
json_t *kw_key_text(const kw_key *key, kw_shape_form form);

/* The key's row, added if it is new. Call it inside a transaction. */
kw_status kw_keys_intern(kw_store *store, const kw_key *key, int64_t *id, kw_error *err);

/* Takes the checksum out of a stored signature, and says whether it matches. */
bool kw_keys_unseal(const char *kernel, const char *revision, json_t *signature);

/*
 * Makes the key's revision the one last stored under its kernel's name, and mends its signature. Writes nothing if
 * there is no need.
 */
kw_status kw_keys_make_latest(kw_store *store, const kw_key *key, kw_error *err);

/* An array of the names that have a latest revision, in order. */
kw_status kw_keys_list_kernels(kw_store *store, json_t **out, kw_error *err);

/* The revision last stored under a name. KW_ERROR_NOT_FOUND lists the names that there are. */
kw_status kw_keys_read_latest(kw_store *store, const char *kernel, kw_signature **signature, kw_hash *revision,
                              kw_error *err);

#endif
