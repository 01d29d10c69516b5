#include "cache/entries.h"

#include <string.h>

#define COMMON_COLUMNS                                                                                                 \
    "r.kernel AS kernel, r.hash AS revision, k.key AS key, e.variant AS variant, c.arch AS arch, c.hash AS cubin, "    \
    "c.resources AS resources, " KW_SQL_IS_LATEST " AS latest, r.stored_at AS stored_at, k.id AS key_id, "

/*
 * A cubin's checksum does not say whose it is. The index by cubin holds a second copy of that, so an entry that differs
 * from it is damaged, and reads as absent.
 */
#define JOIN_WINNERS_CUBIN                                                                                             \
    "CROSS JOIN winner i INDEXED BY winner_by_cubin ON (i.cubin_id, i.key_id, i.device_id, i.profile) = "              \
    "(e.cubin_id, e.key_id, e.device_id, e.profile) CROSS JOIN cubin c ON c.id = e.cubin_id "
#define JOIN_BUILDS_CUBIN                                                                                              \
    "CROSS JOIN build i INDEXED BY build_by_cubin ON (i.cubin_id, i.key_id, i.arch) = (e.cubin_id, e.key_id, e.arch) " \
    "CROSS JOIN cubin c ON c.id = e.cubin_id "

/* CROSS JOIN fixes the order of the loops, so that a lookup reads only its own key's rows. */
#define ENTRIES_WHERE(index, condition)                                                                                \
    "SELECT 'winner' AS kind, " COMMON_COLUMNS "d.name AS device, d.sm_count AS sm_count, e.profile AS profile, "      \
    "u.timing AS timing, u.shape AS shape, u.inputs AS inputs, e.median_ns AS median_ns, e.spread_ns AS spread_ns, "   \
    "u.bytes AS bytes, u.flops AS flops, u.id AS run "                                                                 \
    "FROM revision r CROSS JOIN shape_key k " index " ON k.revision_id = r.id CROSS JOIN winner e ON e.key_id = k.id " \
    "CROSS JOIN device d ON d.id = e.device_id " JOIN_WINNERS_CUBIN                                                    \
    "CROSS JOIN run u ON u.id = e.run_id WHERE " condition " UNION ALL "                                               \
    "SELECT 'build', " COMMON_COLUMNS "NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL "              \
    "FROM revision r CROSS JOIN shape_key k " index " ON k.revision_id = r.id CROSS JOIN build e ON e.key_id = k.id"   \
    " " JOIN_BUILDS_CUBIN "WHERE " condition                                                                           \
    " ORDER BY kernel, stored_at DESC, key_id, kind DESC, device, profile, arch"

static kw_status read_entries(kw_store *store, const char *sql, json_t *params, json_t **out, kw_error *err)
{
    json_t *entry;
    size_t i;

    KW_TRY(kw_sql_run(store->db, sql, params, out, err));
    json_array_foreach (*out, i, entry) {
        json_object_del(entry, "stored_at");
        json_object_del(entry, "key_id");
        json_object_set_new(entry, "latest", json_boolean(kw_json_integer(entry, "latest")));
    }
    return KW_OK;
}

kw_status kw_entries_read(kw_store *store, const kw_key *key, kw_scope scope, json_t **out, kw_error *err)
{
    static const char *const queries[] = {
        [KW_SCOPE_KEY] = ENTRIES_WHERE("", "r.kernel = ?1 AND r.hash = ?2 AND k.key = ?3"),
        [KW_SCOPE_FAMILY] =
            ENTRIES_WHERE("INDEXED BY shape_key_by_family", "r.kernel = ?1 AND r.hash = ?2 AND k.family = ?3"),
        [KW_SCOPE_ALL_REVISIONS] = ENTRIES_WHERE("", "r.kernel = ?1 AND k.key = ?3"),
    };
    json_t *text = kw_key_text(key, scope == KW_SCOPE_FAMILY ? KW_FORM_FAMILY : KW_FORM_KEY);

    return read_entries(store, queries[scope], json_pack("[sso]", key->signature->name, key->revision, text), out, err);
}

kw_status kw_entries_list(kw_store *store, const char *kernel, json_t **out, kw_error *err)
{
    return read_entries(store, ENTRIES_WHERE("", "(?1 IS NULL OR r.kernel = ?1)"), json_pack("[s?]", kernel), out, err);
}

bool kw_entry_is_from(const json_t *entry, const kw_device *device)
{
    return strcmp(kw_json_string(entry, "device"), device->name) == 0 &&
           kw_json_integer(entry, "sm_count") == device->target.sm_count;
}

bool kw_entry_is_winner_on(const json_t *entry, const kw_device *device)
{
    return strcmp(kw_json_string(entry, "kind"), "winner") == 0 && kw_entry_is_from(entry, device);
}

kw_status kw_entries_read_winner(kw_store *store, const kw_key *key, const kw_device *device, const char *profile,
                                 json_t **out, kw_error *err)
{
    json_t *entries, *entry;
    size_t i;

    *out = NULL;
    KW_TRY(kw_entries_read(store, key, KW_SCOPE_KEY, &entries, err));
    json_array_foreach (entries, i, entry)
        if (!*out && kw_entry_is_winner_on(entry, device) && strcmp(kw_json_string(entry, "profile"), profile) == 0)
            *out = json_incref(entry);
    json_decref(entries);
    return KW_OK;
}

static kw_status write_build(kw_store *store, const kw_key *key, const json_t *variant, const kw_cubin *cubin,
                             kw_error *err)
{
    int64_t key_id;

    KW_TRY(kw_keys_intern(store, key, &key_id, err));
    KW_TRY(kw_cubins_write(store, cubin, err));
    KW_TRY(kw_sql_run(store->db,
                      "INSERT OR REPLACE INTO build (key_id, arch, variant, cubin_id, recorded_at) "
                      "SELECT ?1, arch, ?2, id, " KW_SQL_NOW " FROM cubin WHERE hash = ?3",
                      json_pack("[IOs]", (json_int_t)key_id, variant, cubin->hash.hex), NULL, err));
    return kw_keys_make_latest(store, key, err);
}

kw_status kw_entries_write_build(kw_store *store, const kw_key *key, const json_t *variant, const kw_cubin *cubin,
                                 kw_error *err)
{
    KW_TRY(kw_sql_begin(store->db, err));
    return kw_sql_end(store->db, write_build(store, key, variant, cubin, err), err);
}
