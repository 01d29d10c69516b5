/*
 * Rows travel by their natural identities. Where both files have a row, the one that stays is the first in a total
 * order of the rows' own contents. That is what makes a merge repeatable, and independent of order.
 */
#include "cache/merge.h"

#include "cache/entries.h"
#include "core/path.h"

#include <string.h>

#define KEY_COLUMNS "r.kernel, r.hash, k.key"
#define JOIN_KEY " CROSS JOIN shape_key k ON k.id = e.key_id CROSS JOIN revision r ON r.id = k.revision_id"
#define JOIN_DEVICE " CROSS JOIN device d ON d.id = e.device_id"
#define JOIN_CUBIN " CROSS JOIN cubin c ON c.id = e.cubin_id"

#define REVISION_ID "(SELECT id FROM revision WHERE kernel = ?1 AND hash = ?2)"
#define KEY_ID "(SELECT id FROM shape_key WHERE revision_id = " REVISION_ID " AND key = ?3)"
#define DEVICE_ID "(SELECT id FROM device WHERE name = ?4 AND sm_count = ?5)"

#define CUBIN_IS_WHOLE(t) "cubin_is_whole(" t ".hash, " t ".arch, " t ".plan, " t ".code, " t ".checksum)"
#define SIGNATURE_IS_WHOLE(t) "signature_is_whole(" t ".kernel, " t ".hash, " t ".signature)"

#define PRECEDES(order, table) "(" order("excluded") ") < (" order(table) ")"
#define SIGNATURE_ORDER(t) "NOT " SIGNATURE_IS_WHOLE(t) ", " t ".signature"
#define BETTER_SIGNATURE "iif(" PRECEDES(SIGNATURE_ORDER, "revision") ", excluded.signature, signature)"
#define CUBIN_ORDER(t) "NOT " CUBIN_IS_WHOLE(t) ", " t ".checksum, " t ".resources, " t ".arch, " t ".plan, " t ".code"
#define CUBIN_HASH(t) "(SELECT hash FROM cubin WHERE id = " t ".cubin_id)"
#define BUILD_ORDER(t) "-" t ".recorded_at, " CUBIN_HASH(t) ", " t ".variant"
#define WINNER_ORDER(t) t ".median_ns, " CUBIN_HASH(t) ", " t ".variant, (SELECT uid FROM run WHERE id = " t ".run_id)"

/* The larger of two values, either of which may be NULL. */
#define KEEP_LARGER(column)                                                                                            \
    column " = max(coalesce(" column ", excluded." column "), coalesce(excluded." column ", " column "))"

/* In the source of an export: the keys that go, and the rows of `table` that belong to them. */
#define CHOSEN_KEYS                                                                                                    \
    "(SELECT k.id FROM revision r JOIN shape_key k ON k.revision_id = r.id WHERE " KW_SQL_IS_LATEST                    \
    " AND r.kernel = coalesce(chosen_kernel(), r.kernel))"
#define CHOSEN(column, table) "SELECT " column " FROM " table " WHERE key_id IN " CHOSEN_KEYS
#define CHOSEN_ENTRIES(column) "(" CHOSEN(column, "winner") " UNION " CHOSEN(column, "build") ")"

/* In the order of their foreign keys. `deployable` narrows `select` for an export, which takes nothing for NULL. */
static const struct {
    const char *select, *deployable, *insert;
} tables[] = {
    {"SELECT kernel, hash, signature, stored_at FROM revision",
     "id IN (SELECT revision_id FROM shape_key WHERE id IN " CHOSEN_ENTRIES("key_id") ")",
     "INSERT INTO revision (kernel, hash, signature, stored_at) VALUES (?, ?, ?, ?) ON CONFLICT (kernel, hash) DO "
     "UPDATE SET signature = " BETTER_SIGNATURE ", " KEEP_LARGER("stored_at")},

    {"SELECT " KEY_COLUMNS ", k.family FROM shape_key k CROSS JOIN revision r ON r.id = k.revision_id",
     "k.id IN " CHOSEN_ENTRIES("key_id"),
     "INSERT INTO shape_key (revision_id, key, family) VALUES (" REVISION_ID ", ?3, ?4) "
     "ON CONFLICT (revision_id, key) DO NOTHING"},

    {"SELECT name, sm_count, arch FROM device", "id IN (" CHOSEN("device_id", "winner") ")",
     "INSERT INTO device (name, sm_count, arch) VALUES (?, ?, ?) "
     "ON CONFLICT (name, sm_count) DO UPDATE SET " KEEP_LARGER("arch")},

    {"SELECT hash, arch, checksum, resources, plan, code FROM cubin", "id IN " CHOSEN_ENTRIES("cubin_id"),
     "INSERT INTO cubin (hash, arch, checksum, resources, plan, code) VALUES (?1, ?2, ?3, ?4, ?5, ?6) "
     "ON CONFLICT (hash) DO UPDATE SET arch = ?2, checksum = ?3, resources = ?4, plan = ?5, code = ?6 "
     "WHERE " PRECEDES(CUBIN_ORDER, "cubin")},

    {"SELECT " KEY_COLUMNS ", e.arch, e.variant, c.hash, e.recorded_at FROM build e" JOIN_KEY JOIN_CUBIN,
     "e.key_id IN " CHOSEN_KEYS,
     "INSERT INTO build (key_id, arch, variant, cubin_id, recorded_at) "
     "VALUES (" KEY_ID ", ?4, ?5, (SELECT id FROM cubin WHERE hash = ?6), ?7) ON CONFLICT (key_id, arch) DO UPDATE "
     "SET variant = ?5, cubin_id = excluded.cubin_id, recorded_at = ?7 WHERE " PRECEDES(BUILD_ORDER, "build")},

    {"SELECT " KEY_COLUMNS
     ", d.name, d.sm_count, uid, profile, timing, shape, inputs, purpose, settings, bytes, flops, "
     "launch_ns, floor_ns, started_at, finished_at FROM run e" JOIN_KEY JOIN_DEVICE,
     "e.id IN (" CHOSEN("run_id", "winner") ")",
     "INSERT INTO run (key_id, device_id, uid, profile, timing, shape, inputs, purpose, settings, bytes, flops, "
     "launch_ns, floor_ns, started_at, finished_at) VALUES (" KEY_ID ", " DEVICE_ID
     ", ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18) ON CONFLICT (uid) DO UPDATE SET " KEEP_LARGER(
         "launch_ns") ", " KEEP_LARGER("floor_ns") ", " KEEP_LARGER("finished_at")},

    {"SELECT u.uid, number, stage, variant, cubin_hash, outcome, median_ns, spread_ns, message, recorded_at "
     "FROM run u CROSS JOIN trial t ON t.run_id = u.id",
     NULL,
     "INSERT INTO trial (run_id, number, stage, variant, cubin_hash, outcome, median_ns, spread_ns, message, "
     "recorded_at) VALUES ((SELECT id FROM run WHERE uid = ?), ?, ?, ?, ?, ?, ?, ?, ?, ?) "
     "ON CONFLICT (run_id, number) DO NOTHING"},

    /* Winners wait until every file's trials are in, since any of those may refute one. */
    {"SELECT " KEY_COLUMNS ", d.name, d.sm_count, e.profile, e.variant, c.hash, u.uid, e.median_ns, e.spread_ns, "
     "e.recorded_at FROM winner e" JOIN_KEY JOIN_DEVICE JOIN_CUBIN " CROSS JOIN run u ON u.id = e.run_id",
     "e.key_id IN " CHOSEN_KEYS,
     "INSERT INTO temp.candidate VALUES (" KEY_ID ", " DEVICE_ID ", ?6, ?7, (SELECT id FROM cubin WHERE hash = ?8), "
     "(SELECT id FROM run WHERE uid = ?9), ?10, ?11, ?12)"},
};

/* The tuner removes a winner that it finds wrong, and an older copy of the file must not bring it back. */
#define REFUTED(t)                                                                                                     \
    "EXISTS (SELECT 1 FROM run u CROSS JOIN trial ON trial.run_id = u.id WHERE u.key_id = " t ".key_id "               \
    "AND u.device_id = " t ".device_id AND u.profile = " t ".profile AND trial.outcome IN ('wrong', 'crashed') "       \
    "AND trial.variant = " t ".variant AND trial.recorded_at > " t ".recorded_at)"

static const char *text_of(sqlite3_value *value)
{
    const char *text = (const char *)sqlite3_value_text(value);
    return text ? text : "";
}

static void cubin_is_whole(sqlite3_context *context, int count, sqlite3_value **args)
{
    const void *code = sqlite3_value_blob(args[3]);
    kw_hash sum = kw_cubins_checksum(text_of(args[0]), text_of(args[1]), text_of(args[2]), code,
                                     code ? (size_t)sqlite3_value_bytes(args[3]) : 0);

    sqlite3_result_int(context, strcmp(sum.hex, text_of(args[count - 1])) == 0);
}

static void signature_is_whole(sqlite3_context *context, int count, sqlite3_value **args)
{
    json_t *signature = json_loads(text_of(args[count - 1]), 0, NULL);

    sqlite3_result_int(context, signature && kw_keys_unseal(text_of(args[0]), text_of(args[1]), signature));
    json_decref(signature);
}

static void chosen_kernel(sqlite3_context *context, int count, sqlite3_value **args)
{
    (void)count, (void)args;
    sqlite3_result_text(context, sqlite3_user_data(context), -1, SQLITE_STATIC);
}

static kw_status define(sqlite3 *db, const char *name, int count,
                        void (*function)(sqlite3_context *, int, sqlite3_value **), const void *user, kw_error *err)
{
    return sqlite3_create_function(db, name, count, SQLITE_UTF8, (void *)user, function, NULL, NULL) == SQLITE_OK
               ? KW_OK
               : kw_sql_fail(db, err);
}

static kw_status begin(kw_store *into, kw_error *err)
{
    KW_TRY(define(into->db, "cubin_is_whole", 5, cubin_is_whole, NULL, err));
    KW_TRY(define(into->db, "signature_is_whole", 3, signature_is_whole, NULL, err));
    KW_TRY(kw_sql_begin(into->db, err));
    return kw_sql_script(into->db, "CREATE TEMP TABLE candidate AS SELECT * FROM winner WHERE 0", err);
}

static kw_status refuse_unsound(void *from, json_t *row, kw_error *err)
{
    const char *finding = kw_json_string(row, "integrity_check");

    return strcmp(finding, "ok") == 0
               ? KW_OK
               : kw_fail(err, KW_ERROR_DATABASE, "%s is damaged (%s); restore it, or tune its shapes into a new file",
                         ((kw_store *)from)->path, finding);
}

/* A copy would give a damaged link from a key to its cubin a sound index, and so hide it from cache/entries.c. */
static kw_status check_links(kw_store *from, kw_error *err)
{
    KW_TRY(kw_sql_each(from->db, "PRAGMA integrity_check(winner)", json_array(), refuse_unsound, from, err));
    return kw_sql_each(from->db, "PRAGMA integrity_check(build)", json_array(), refuse_unsound, from, err);
}

/* One transaction on the source too, so that a tuner which is writing it leaves no row without its parent. */
static kw_status copy_tables(kw_store *into, kw_store *from, bool deployable, kw_error *err)
{
    kw_status status = kw_sql_script(from->db, "BEGIN", err);

    if (status == KW_OK)
        status = check_links(from, err);
    for (size_t i = 0; status == KW_OK && i < KW_COUNT(tables); i++) {
        kw_text select = {0};
        if (deployable && !tables[i].deployable)
            continue;
        kw_text_printf(&select, "%s WHERE %s", tables[i].select, deployable ? tables[i].deployable : "1");
        if ((status = kw_text_status(&select, err)) == KW_OK)
            status = kw_sql_copy(from->db, select.data, into->db, tables[i].insert, err);
        kw_text_free(&select);
    }
    return kw_sql_end(from->db, status, err);
}

static kw_status settle_winners(kw_store *into, int64_t *dropped, kw_error *err)
{
    KW_TRY(kw_sql_script(into->db, "DELETE FROM winner WHERE " REFUTED("winner"), err));
    *dropped = sqlite3_changes(into->db);
    KW_TRY(kw_sql_script(into->db, "DELETE FROM temp.candidate WHERE " REFUTED("candidate"), err));
    *dropped += sqlite3_changes(into->db);
    return kw_sql_script(
        into->db,
        "INSERT INTO winner SELECT * FROM temp.candidate WHERE 1 ON CONFLICT (key_id, device_id, profile) DO UPDATE "
        "SET (variant, cubin_id, run_id, median_ns, spread_ns, recorded_at) = (excluded.variant, excluded.cubin_id, "
        "excluded.run_id, excluded.median_ns, excluded.spread_ns, excluded.recorded_at) "
        "WHERE " PRECEDES(WINNER_ORDER, "winner") "; DROP TABLE temp.candidate",
        err);
}

static kw_status add_file(kw_store *into, const char *path, kw_error *err)
{
    kw_store *from;
    kw_error why;

    if (kw_path_is_same_file(path, into->path))
        return KW_OK;
    kw_status status = kw_store_open(path, KW_ACCESS_READ, &from, &why);
    if (status == KW_OK)
        status = copy_tables(into, from, false, &why);
    kw_store_close(from);
    return status == KW_OK ? KW_OK : kw_fail(err, status, "nothing was merged, because of %s: %s", path, why.message);
}

kw_status kw_merge(kw_store *into, const char *const *paths, int count, int64_t *dropped, kw_error *err)
{
    kw_status status = begin(into, err);

    for (int i = 0; status == KW_OK && i < count; i++)
        status = add_file(into, paths[i], err);
    if (status == KW_OK)
        status = settle_winners(into, dropped, err);
    return kw_sql_end(into->db, status, err);
}

static kw_status refuse_damaged(void *from, json_t *row, kw_error *err)
{
    return kw_fail(err, KW_ERROR_DATABASE, "in %s, the %s of %s %s is damaged; run autotune for this shape again",
                   ((kw_store *)from)->path, kw_json_string(row, "part"), kw_json_string(row, "kernel"),
                   kw_json_string(row, "key"));
}

kw_status kw_merge_deployable(kw_store *into, kw_store *from, const char *kernel, kw_error *err)
{
    int64_t dropped;

    KW_TRY(define(from->db, "chosen_kernel", 0, chosen_kernel, kernel, err));
    kw_status status = begin(into, err);
    if (status == KW_OK)
        status = copy_tables(into, from, true, err);
    if (status == KW_OK)
        status = settle_winners(into, &dropped, err);
    if (status == KW_OK)
        status = kw_sql_each(into->db,
                             "SELECT r.kernel, k.key, iif(" CUBIN_IS_WHOLE(
                                 "c") ", 'signature', 'cubin') AS part "
                                      "FROM (SELECT key_id, cubin_id FROM winner UNION SELECT key_id, cubin_id FROM "
                                      "build) e" JOIN_KEY JOIN_CUBIN
                                      " WHERE NOT (" CUBIN_IS_WHOLE("c") " AND " SIGNATURE_IS_WHOLE("r") ")",
                             json_array(), refuse_damaged, from, err);
    return kw_sql_end(into->db, status, err);
}
