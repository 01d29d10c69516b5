/*
 * Rows travel by their natural identities. Where both files have a row, the one that stays is the first in a total
 * order of the rows' own contents. That is what makes a merge repeatable, and independent of order.
 */
#include "cache/merge.h"

#include "cache/functions.h"
#include "cache/refutations.h"
#include "core/path.h"

#include <string.h>

enum {
    NAMED_DAMAGE = 3
};

/* clang-format off */

#define KEY_COLUMNS "r.kernel, r.hash, k.key"
#define JOIN_KEY " CROSS JOIN shape_key k ON k.id = e.key_id CROSS JOIN revision r ON r.id = k.revision_id"
#define JOIN_DEVICE " CROSS JOIN device d ON d.id = e.device_id"
#define JOIN_CUBIN " CROSS JOIN cubin c ON c.id = e.cubin_id"

#define REVISION_ID "(SELECT id FROM revision WHERE kernel = ?1 AND hash = ?2)"
#define KEY_ID "(SELECT id FROM shape_key WHERE revision_id = " REVISION_ID " AND key = ?3)"
#define DEVICE_ID "(SELECT id FROM device WHERE name = ?4 AND sm_count = ?5)"

#define IS_DAMAGED(t, sealed) \
    "(" t ".seal IS NOT " sealed " OR (SELECT NOT " KW_SQL_CUBIN_IS_WHOLE("wc") " FROM cubin wc WHERE wc.id = " t ".cubin_id))"
#define BUILD_IS_DAMAGED(t) IS_DAMAGED(t, KW_SQL_BUILD_SEAL(t))
#define WINNER_IS_DAMAGED(t) IS_DAMAGED(t, KW_SQL_WINNER_SEAL(t))

#define PRECEDES(order, table) "(" order("excluded") ") < (" order(table) ")"
#define SIGNATURE_ORDER(t) "NOT " KW_SQL_SIGNATURE_IS_WHOLE(t) ", " t ".signature"
#define BETTER_SIGNATURE "iif(" PRECEDES(SIGNATURE_ORDER, "revision") ", excluded.signature, signature)"
#define CUBIN_ORDER(t) \
    "NOT " KW_SQL_CUBIN_IS_WHOLE(t) ", " t ".checksum, " t ".resources, " t ".arch, " t ".plan, " t ".code"
#define CUBIN_HASH(t) "(SELECT hash FROM cubin WHERE id = " t ".cubin_id)"
#define BUILD_ORDER(t) BUILD_IS_DAMAGED(t) ", -" t ".recorded_at, " CUBIN_HASH(t) ", " t ".variant, " t ".seal"
#define WINNER_ORDER(t) \
    WINNER_IS_DAMAGED(t) ", " t ".unchecked, " t ".median_ns, " CUBIN_HASH(t) ", " t ".variant, " \
    "(SELECT uid FROM run WHERE id = " t ".run_id), " t ".seal"
#define REFUTATION_ORDER(t) "-" t ".recorded_at, " t ".outcome, " t ".stage, " t ".checks, " t ".message"

/* The larger of two values, either of which may be NULL. */
#define KEEP_LARGER(column)                                                                                            \
    column " = max(coalesce(" column ", excluded." column "), coalesce(excluded." column ", " column "))"

/* For kw_merge_draw: the revisions and keys that go, and a column of the rows of `table` that belong to them. */
#define CHOSEN_REVISIONS "(SELECT id FROM revision WHERE kernel = coalesce(chosen_kernel(), kernel))"
#define CHOSEN_KEYS "(SELECT id FROM shape_key WHERE revision_id IN " CHOSEN_REVISIONS ")"
#define CHOSEN(column, table) "SELECT " column " FROM " table " WHERE key_id IN " CHOSEN_KEYS

/* In the order of their foreign keys. `drawn` narrows `select` for kw_merge_draw, which takes nothing for NULL. */
static const struct {
    const char *select, *drawn, *insert;
} tables[] = {
    {"SELECT kernel, hash, signature, stored_at FROM revision",
     "id IN " CHOSEN_REVISIONS,
     "INSERT INTO revision (kernel, hash, signature, stored_at) VALUES (?, ?, ?, ?) ON CONFLICT (kernel, hash) DO "
     "UPDATE SET signature = " BETTER_SIGNATURE ", " KEEP_LARGER("stored_at")},

    {"SELECT " KEY_COLUMNS ", k.family FROM shape_key k CROSS JOIN revision r ON r.id = k.revision_id",
     "k.id IN " CHOSEN_KEYS,
     "INSERT INTO shape_key (revision_id, key, family) VALUES (" REVISION_ID ", ?3, ?4) "
     "ON CONFLICT (revision_id, key) DO NOTHING"},

    {"SELECT name, sm_count, arch FROM device",
     "1",
     "INSERT INTO device (name, sm_count, arch) VALUES (?, ?, ?) "
     "ON CONFLICT (name, sm_count) DO UPDATE SET " KEEP_LARGER("arch")},

    {"SELECT hash, arch, checksum, resources, plan, code FROM cubin",
     "id IN (" CHOSEN("cubin_id", "winner") " UNION " CHOSEN("cubin_id", "build") ")",
     "INSERT INTO cubin (hash, arch, checksum, resources, plan, code) VALUES (?1, ?2, ?3, ?4, ?5, ?6) "
     "ON CONFLICT (hash) DO UPDATE SET arch = ?2, checksum = ?3, resources = ?4, plan = ?5, code = ?6 "
     "WHERE " PRECEDES(CUBIN_ORDER, "cubin")},

    {"SELECT " KEY_COLUMNS ", d.name, d.sm_count, uid, profile, timing, shape, inputs, purpose, settings, bytes, "
     "flops, launch_ns, floor_ns, started_at, finished_at FROM run e" JOIN_KEY JOIN_DEVICE,
     "e.id IN (" CHOSEN("run_id", "winner") ")",
     "INSERT INTO run (key_id, device_id, uid, profile, timing, shape, inputs, purpose, settings, bytes, flops, "
     "launch_ns, floor_ns, started_at, finished_at) VALUES (" KEY_ID ", " DEVICE_ID ", ?6, ?7, ?8, ?9, ?10, ?11, ?12, "
     "?13, ?14, ?15, ?16, ?17, ?18) ON CONFLICT (uid) DO UPDATE SET "
     KEEP_LARGER("launch_ns") ", " KEEP_LARGER("floor_ns") ", " KEEP_LARGER("finished_at")},

    {"SELECT u.uid, number, stage, variant, cubin_hash, outcome, median_ns, spread_ns, message, recorded_at "
     "FROM run u CROSS JOIN trial t ON t.run_id = u.id",
     NULL,
     "INSERT INTO trial (run_id, number, stage, variant, cubin_hash, outcome, median_ns, spread_ns, message, "
     "recorded_at) VALUES ((SELECT id FROM run WHERE uid = ?), ?, ?, ?, ?, ?, ?, ?, ?, ?) "
     "ON CONFLICT (run_id, number) DO NOTHING"},

    /* The latest failure, and the latest clearing. */
    {"SELECT " KEY_COLUMNS ", d.name, d.sm_count, variant, code_hash, checks, stage, outcome, message, recorded_at, "
     "cleared_at FROM refutation e" JOIN_KEY JOIN_DEVICE,
     "e.key_id IN " CHOSEN_KEYS,
     "INSERT INTO refutation VALUES (" KEY_ID ", " DEVICE_ID ", ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13) "
     "ON CONFLICT DO UPDATE SET cleared_at = max(cleared_at, ?13), (checks, stage, outcome, message, recorded_at) = ("
     "SELECT ?8, ?9, ?10, ?11, ?12 WHERE " PRECEDES(REFUTATION_ORDER, "refutation") " UNION ALL "
     "SELECT checks, stage, outcome, message, recorded_at LIMIT 1)"},

    /* Entries wait until every file is in, since any of those may refute one, or mend its cubin. */
    {"SELECT " KEY_COLUMNS ", e.arch, e.variant, c.hash, e.recorded_at, e.code_hash, e.seal FROM build e"
     JOIN_KEY JOIN_CUBIN,
     "e.key_id IN " CHOSEN_KEYS,
     "INSERT INTO temp.new_build VALUES (" KEY_ID ", ?4, ?5, (SELECT id FROM cubin WHERE hash = ?6), ?7, ?8, ?9)"},

    {"SELECT " KEY_COLUMNS ", d.name, d.sm_count, e.profile, e.variant, c.hash, u.uid, e.median_ns, e.spread_ns, "
     "e.recorded_at, e.code_hash, e.checks, e.unchecked, e.seal FROM winner e" JOIN_KEY JOIN_DEVICE JOIN_CUBIN
     " CROSS JOIN run u ON u.id = e.run_id",
     "e.key_id IN " CHOSEN_KEYS,
     "INSERT INTO temp.new_winner VALUES (" KEY_ID ", " DEVICE_ID ", ?6, ?7, (SELECT id FROM cubin WHERE hash = ?8), "
     "(SELECT id FROM run WHERE uid = ?9), ?10, ?11, ?12, ?13, ?14, ?15, ?16)"},
};

static const char open_waiting_rooms[] =
    "CREATE TEMP TABLE new_build AS SELECT * FROM build WHERE 0;"
    "CREATE TEMP TABLE new_winner AS SELECT * FROM winner WHERE 0";

static const char select_damaged[] =
    "SELECT r.kernel, k.key FROM (SELECT key_id FROM temp.new_winner w WHERE " WINNER_IS_DAMAGED("w") " UNION ALL "
    "SELECT key_id FROM temp.new_build b WHERE " BUILD_IS_DAMAGED("b") ") e" JOIN_KEY;

static const char settle[] =
    "INSERT INTO build SELECT * FROM temp.new_build WHERE 1 ON CONFLICT (key_id, arch) DO UPDATE "
    "SET (variant, cubin_id, recorded_at, code_hash, seal) = (excluded.variant, excluded.cubin_id, "
    "excluded.recorded_at, excluded.code_hash, excluded.seal) WHERE " PRECEDES(BUILD_ORDER, "build") ";"
    "INSERT INTO winner SELECT * FROM temp.new_winner WHERE 1 ON CONFLICT (key_id, device_id, profile) DO UPDATE "
    "SET (variant, cubin_id, run_id, median_ns, spread_ns, recorded_at, code_hash, checks, unchecked, seal) = ("
    "excluded.variant, excluded.cubin_id, excluded.run_id, excluded.median_ns, excluded.spread_ns, "
    "excluded.recorded_at, excluded.code_hash, excluded.checks, excluded.unchecked, excluded.seal) "
    "WHERE " PRECEDES(WINNER_ORDER, "winner") ";"
    "DROP TABLE temp.new_build; DROP TABLE temp.new_winner";

/* clang-format on */

static kw_status begin(kw_store *into, kw_error *err)
{
    KW_TRY(kw_sql_begin(into->db, err));
    return kw_sql_script(into->db, open_waiting_rooms, err);
}

static kw_status refuse_unsound(void *from, json_t *row, kw_error *err)
{
    const char *finding = kw_json_string(row, "integrity_check");

    return strcmp(finding, "ok") == 0
               ? KW_OK
               : kw_fail(err, KW_ERROR_DATABASE, "%s is damaged (%s); restore it, or tune its shapes into a new file",
                         ((kw_store *)from)->path, finding);
}

/* A row whose link to its key or cubin leads nowhere would be left out in silence. Its copy in an index tells. */
static kw_status check_links(kw_store *from, kw_error *err)
{
    KW_TRY(kw_sql_each(from->db, "PRAGMA integrity_check(winner)", json_array(), refuse_unsound, from, err));
    return kw_sql_each(from->db, "PRAGMA integrity_check(build)", json_array(), refuse_unsound, from, err);
}

/* One transaction on the source too, so that a tuner which is writing it leaves no row without its parent. */
static kw_status copy_tables(kw_store *into, kw_store *from, bool draws, kw_error *err)
{
    kw_status status = kw_sql_script(from->db, "BEGIN", err);

    if (status == KW_OK)
        status = check_links(from, err);
    for (size_t i = 0; status == KW_OK && i < KW_COUNT(tables); i++) {
        kw_text select = {0};
        if (draws && !tables[i].drawn)
            continue;
        kw_text_printf(&select, "%s WHERE %s", tables[i].select, draws ? tables[i].drawn : "1");
        if ((status = kw_text_status(&select, err)) == KW_OK)
            status = kw_sql_copy(from->db, select.data, into->db, tables[i].insert, err);
        kw_text_free(&select);
    }
    return kw_sql_end(from->db, status, err);
}

static kw_status note_damage(void *user, json_t *row, kw_error *err)
{
    kw_merge_losses *losses = user;

    if (losses->damaged++ < NAMED_DAMAGE)
        kw_text_printf(&losses->damaged_keys, "%s%s %s", losses->damaged > 1 ? "; " : "", kw_json_string(row, "kernel"),
                       kw_json_string(row, "key"));
    return kw_text_status(&losses->damaged_keys, err);
}

static kw_status settle_entries(kw_store *into, kw_merge_losses *losses, kw_error *err)
{
    KW_TRY(kw_refutations_apply(into, "main.winner", &losses->refuted, err));
    KW_TRY(kw_refutations_apply(into, "temp.new_winner", &losses->refuted, err));
    KW_TRY(kw_sql_each(into->db, select_damaged, json_array(), note_damage, losses, err));
    return kw_sql_script(into->db, settle, err);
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

kw_status kw_merge(kw_store *into, const char *const *paths, int count, kw_merge_losses *losses, kw_error *err)
{
    kw_status status = begin(into, err);

    for (int i = 0; status == KW_OK && i < count; i++)
        status = add_file(into, paths[i], err);
    if (status == KW_OK)
        status = settle_entries(into, losses, err);
    return kw_sql_end(into->db, status, err);
}

static void chosen_kernel(sqlite3_context *context, int count, sqlite3_value **args)
{
    (void)count;
    (void)args;
    sqlite3_result_text(context, sqlite3_user_data(context), -1, SQLITE_STATIC);
}

static kw_status draw(kw_store *into, kw_store *from, const char *kernel, kw_error *err)
{
    if (sqlite3_create_function(from->db, "chosen_kernel", 0, SQLITE_UTF8, (void *)kernel, chosen_kernel, NULL, NULL))
        return kw_sql_fail(from->db, err);
    kw_status status = begin(into, err);
    if (status == KW_OK)
        status = copy_tables(into, from, true, err);
    if (status == KW_OK)
        status = kw_sql_script(into->db, settle, err);
    return kw_sql_end(into->db, status, err);
}

kw_status kw_merge_draw(kw_store *from, const char *kernel, kw_store **out, kw_error *err)
{
    KW_TRY(kw_store_open_scratch(from->path, out, err));
    kw_status status = draw(*out, from, kernel, err);
    if (status != KW_OK) {
        kw_store_close(*out);
        *out = NULL;
    }
    return status;
}
