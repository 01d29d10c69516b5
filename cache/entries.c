#include "cache/entries.h"

#include "cache/functions.h"
#include "core/machine_code.h"

#include <string.h>

/* clang-format off */

/* Of the entry `e` in `table`, under the key `k` of the revision `r`: the entries `o` in its place in other revisions. */
#define IN_ITS_PLACE(table, same_place) \
    "SELECT 1 FROM revision p CROSS JOIN shape_key pk ON pk.revision_id = p.id AND pk.key = k.key " \
    "CROSS JOIN " table " o ON o.key_id = pk.id WHERE p.kernel = r.kernel AND p.id <> r.id AND " same_place
#define IS_NEWER "(coalesce(p.stored_at, 0), r.hash) > (coalesce(r.stored_at, 0), p.hash)"

#define OWN_OR_INHERITED(others) "(r.hash = ?2 OR NOT EXISTS (" others " AND (p.hash = ?2 OR " IS_NEWER ")))"
#define INHERITED(others) "r.hash <> ?2 AND " OWN_OR_INHERITED(others)
#define NOT_CARRIED(others) \
    "NOT EXISTS (" others " AND (o.code_hash, o.recorded_at) = (e.code_hash, e.recorded_at) AND " IS_NEWER ")"

#define COLUMNS(sealed) \
    "r.kernel AS kernel, r.hash AS revision, k.key AS key, k.family AS series, e.variant AS variant, c.arch AS arch, " \
    "c.hash AS cubin, e.code_hash AS code_hash, c.resources AS resources, e.seal IS NOT " sealed " AS damaged, " \
    KW_SQL_IS_LATEST " AS latest, r.stored_at AS stored_at, k.id AS key_id, "

/* CROSS JOIN fixes the order of the loops, so that a lookup reads only its own key's rows. */
#define FROM(table, index) \
    "FROM revision r CROSS JOIN shape_key k " index " ON k.revision_id = r.id " \
    "CROSS JOIN " table " e ON e.key_id = k.id CROSS JOIN cubin c ON c.id = e.cubin_id "

#define ENTRIES_WHERE(index, condition, filter) \
    "SELECT 1 AS is_winner, " COLUMNS(KW_SQL_WINNER_SEAL("e")) "d.name AS device, d.sm_count AS sm_count, " \
    "e.profile AS profile, e.checks AS checks, e.unchecked AS unchecked, e.median_ns AS median_ns, " \
    "e.spread_ns AS spread_ns, u.timing AS timing, u.shape AS shape, u.inputs AS inputs, u.bytes AS bytes, " \
    "u.flops AS flops, u.id AS run " \
    FROM("winner", index) "CROSS JOIN device d ON d.id = e.device_id CROSS JOIN run u ON u.id = e.run_id " \
    "WHERE " condition " AND " filter(IN_ITS_PLACE("winner", "(o.device_id, o.profile) = (e.device_id, e.profile)")) \
    " UNION ALL " \
    "SELECT 0, " COLUMNS(KW_SQL_BUILD_SEAL("e")) "NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, " \
    "NULL, NULL " \
    FROM("build", index) "WHERE " condition " AND " filter(IN_ITS_PLACE("build", "o.arch = e.arch")) \
    " ORDER BY kernel, stored_at DESC, key_id, is_winner DESC, device, profile, arch"

/* clang-format on */

static kw_status add_row(void *list, json_t *row, kw_error *err)
{
    kw_entry_kind kind = kw_json_integer(row, "is_winner") ? KW_ENTRY_WINNER : KW_ENTRY_BUILD;

    return kw_entries_add(list, kw_entry_from_row(kind, row), err);
}

kw_status kw_entries_read(kw_store *store, const kw_key *key, kw_scope scope, kw_entries *out, kw_error *err)
{
    static const char *const queries[] = {
        [KW_SCOPE_KEY] = ENTRIES_WHERE("", "r.kernel = ?1 AND k.key = ?3", OWN_OR_INHERITED),
        [KW_SCOPE_SERIES] =
            ENTRIES_WHERE("INDEXED BY shape_key_by_family", "r.kernel = ?1 AND k.family = ?3", OWN_OR_INHERITED),
    };
    json_t *text = kw_key_text(key, scope == KW_SCOPE_SERIES ? KW_FORM_SERIES : KW_FORM_KEY);

    return kw_sql_each(store->db, queries[scope], json_pack("[sso]", key->signature->name, key->revision, text),
                       add_row, out, err);
}

kw_status kw_entries_read_inherited(kw_store *store, const char *kernel, const char *revision, kw_entries *out,
                                    kw_error *err)
{
    return kw_sql_each(store->db, ENTRIES_WHERE("", "r.kernel = ?1", INHERITED), json_pack("[ss]", kernel, revision),
                       add_row, out, err);
}

kw_status kw_entries_list(kw_store *store, const char *kernel, kw_entries *out, kw_error *err)
{
    return kw_sql_each(store->db, ENTRIES_WHERE("", "(?1 IS NULL OR r.kernel = ?1)", NOT_CARRIED),
                       json_pack("[s?]", kernel), add_row, out, err);
}

kw_status kw_entries_read_winner(kw_store *store, const kw_key *key, const kw_device *device, const char *profile,
                                 kw_entry *out, kw_error *err)
{
    kw_entries entries = {0};

    *out = kw_entry_from_row(KW_ENTRY_NONE, NULL);
    kw_status status = kw_entries_read(store, key, KW_SCOPE_KEY, &entries, err);
    KW_FOR_EACH_ENTRY (entry, &entries)
        if (status == KW_OK && !out->row && kw_entry_is_from(entry, device) && !entry->is_damaged &&
            strcmp(entry->profile, profile) == 0 && strcmp(entry->revision, key->revision) == 0)
            *out = kw_entry_copy(entry);
    kw_entries_free(&entries);
    return status;
}

kw_status kw_entries_seal_winner(kw_store *store, int64_t run, kw_error *err)
{
    return kw_sql_run(store->db, "UPDATE winner AS e SET seal = " KW_SQL_WINNER_SEAL("e") " WHERE run_id = ?",
                      json_pack("[I]", (json_int_t)run), NULL, err);
}

static kw_status seal_build(kw_store *store, int64_t key_id, const char *arch, kw_error *err)
{
    return kw_sql_run(store->db,
                      "UPDATE build AS e SET seal = " KW_SQL_BUILD_SEAL("e") " WHERE key_id = ? AND arch = ?",
                      json_pack("[Is]", (json_int_t)key_id, arch), NULL, err);
}

static kw_status write_build(kw_store *store, const kw_key *key, const json_t *variant, const kw_cubin *cubin,
                             kw_error *err)
{
    const kw_hash code = kw_cubin_code_hash(cubin);
    int64_t key_id;

    KW_TRY(kw_keys_intern(store, key, &key_id, err));
    KW_TRY(kw_cubins_write(store, cubin, err));
    KW_TRY(kw_sql_run(store->db,
                      "INSERT OR REPLACE INTO build (key_id, arch, variant, cubin_id, code_hash, recorded_at) "
                      "SELECT ?1, arch, ?2, id, ?4, " KW_SQL_NOW " FROM cubin WHERE hash = ?3",
                      json_pack("[IOss]", (json_int_t)key_id, variant, cubin->hash.hex, code.hex), NULL, err));
    KW_TRY(seal_build(store, key_id, cubin->arch, err));
    return kw_keys_make_latest(store, key, err);
}

kw_status kw_entries_write_build(kw_store *store, const kw_key *key, const json_t *variant, const kw_cubin *cubin,
                                 kw_error *err)
{
    KW_TRY(kw_sql_begin(store->db, err));
    return kw_sql_end(store->db, write_build(store, key, variant, cubin, err), err);
}

/* The copies are made from the rows, since another process may have replaced or dropped the entry meanwhile. */
static kw_status carry_build(kw_store *store, int64_t key_id, const kw_entry *entry, const json_t *variant,
                             const kw_cubin *cubin, kw_error *err)
{
    KW_TRY(kw_sql_run(store->db,
                      "INSERT OR IGNORE INTO build (key_id, arch, variant, cubin_id, code_hash, recorded_at) "
                      "SELECT ?1, e.arch, ?2, (SELECT id FROM cubin WHERE hash = ?3), e.code_hash, e.recorded_at "
                      "FROM revision r CROSS JOIN shape_key k ON k.revision_id = r.id CROSS JOIN build e ON e.key_id = "
                      "k.id WHERE (r.kernel, r.hash, k.key, e.arch, e.code_hash) = (?4, ?5, ?6, ?7, ?8)",
                      json_pack("[IOssssss]", (json_int_t)key_id, variant, cubin->hash.hex, entry->kernel,
                                entry->revision, entry->key, entry->arch, entry->code_hash),
                      NULL, err));
    return sqlite3_changes(store->db) ? seal_build(store, key_id, entry->arch, err) : KW_OK;
}

/* A winner's run goes with it. The copy's uid follows from the original's, so that a merge sees two copies as one. */
static kw_status carry_winner(kw_store *store, int64_t key_id, const kw_key *key, const kw_entry *entry,
                              const json_t *variant, const kw_cubin *cubin, bool is_unchecked, kw_error *err)
{
    int64_t run;

    KW_TRY(
        kw_sql_id(store->db,
                  "INSERT INTO run (uid, key_id, device_id, profile, timing, shape, inputs, purpose, settings, bytes, "
                  "flops, launch_ns, floor_ns, started_at, finished_at) SELECT seal(uid, ?3), ?2, device_id, profile, "
                  "timing, shape, inputs, purpose, settings, bytes, flops, launch_ns, floor_ns, started_at, "
                  "finished_at FROM run WHERE id = ?1 ON CONFLICT (uid) DO UPDATE SET uid = uid RETURNING id",
                  json_pack("[IIs]", (json_int_t)entry->run, (json_int_t)key_id, key->revision), &run, err));
    KW_TRY(kw_sql_run(store->db,
                      "INSERT OR IGNORE INTO winner (key_id, device_id, profile, variant, cubin_id, run_id, median_ns, "
                      "spread_ns, recorded_at, code_hash, checks, unchecked) SELECT ?1, device_id, profile, ?2, "
                      "(SELECT id FROM cubin WHERE hash = ?3), ?4, median_ns, spread_ns, recorded_at, code_hash, "
                      "checks, ?5 FROM winner WHERE run_id = ?6 AND code_hash = ?7",
                      json_pack("[IOsIiIs]", (json_int_t)key_id, variant, cubin->hash.hex, (json_int_t)run,
                                is_unchecked, (json_int_t)entry->run, entry->code_hash),
                      NULL, err));
    return sqlite3_changes(store->db) ? kw_entries_seal_winner(store, run, err) : KW_OK;
}

kw_status kw_entries_carry(kw_store *store, const kw_key *key, const kw_entry *entry, const json_t *variant,
                           const kw_cubin *cubin, bool is_unchecked, kw_error *err)
{
    int64_t key_id;

    KW_TRY(kw_sql_begin(store->db, err));
    kw_status status = kw_keys_intern(store, key, &key_id, err);
    if (status == KW_OK)
        status = kw_cubins_write(store, cubin, err);
    if (status == KW_OK && entry->kind == KW_ENTRY_BUILD)
        status = carry_build(store, key_id, entry, variant, cubin, err);
    else if (status == KW_OK)
        status = carry_winner(store, key_id, key, entry, variant, cubin, is_unchecked, err);
    return kw_sql_end(store->db, status, err);
}

kw_status kw_entries_confirm(kw_store *store, const kw_entry *winner, const char *checks, kw_error *err)
{
    KW_TRY(kw_sql_begin(store->db, err));
    kw_status status = kw_sql_run(store->db, "UPDATE winner SET checks = ?, unchecked = 0 WHERE run_id = ?",
                                  json_pack("[sI]", checks, (json_int_t)winner->run), NULL, err);
    if (status == KW_OK)
        status = kw_entries_seal_winner(store, winner->run, err);
    return kw_sql_end(store->db, status, err);
}
