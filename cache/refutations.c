#include "cache/refutations.h"

#include "core/machine_code.h"

#include <string.h>

/* clang-format off */

#define FROM_REFUTATIONS \
    "FROM refutation f CROSS JOIN shape_key fk ON fk.id = f.key_id CROSS JOIN revision fr ON fr.id = fk.revision_id " \
    "CROSS JOIN device fd ON fd.id = f.device_id "

/* Ends the `checks` of a result that differed from an outside reference, while that has chosen no winner. */
#define DOUBT "~"
#define IS_DOUBTED(checks) checks " GLOB '*" DOUBT "'"

/*
 * Whether `f` stands against a suspect. Another NVRTC gives a variant other code, but hardly mends it, so within a
 * revision and a series its name is enough. A timeout may come of the shape's size, and a doubted result of a wrong
 * reference, so those hold for their own key alone.
 */
#define STANDS_AGAINST(kernel, revision, key, series, variant, code_hash, is_here, is_alike) \
    "f.recorded_at > f.cleared_at AND (f.code_hash = " code_hash " OR f.variant = " variant ") " \
    "AND (f.code_hash = " code_hash " AND f.code_hash <> '' OR (" is_here " OR " is_alike ") " \
    "AND (fr.kernel, fr.hash, fk.family, f.variant) = (" kernel ", " revision ", " series ", " variant ")) " \
    "AND (f.outcome <> 'timeout' AND NOT " IS_DOUBTED("f.checks") " OR " is_here " AND fk.key = " key ")"

/* The parameters are those of describe(). */
#define IS_HERE "(fd.name, fd.sm_count) = (?7, ?8)"
#define STANDS_AGAINST_SUSPECT STANDS_AGAINST("?1", "?2", "?3", "?4", "?5", "?6", IS_HERE, "fd.arch = ?9")

/* The checks themselves may have been at fault. Another NVRTC changes their hash too, but not their revision. */
#define MAY_BE_RETRIED \
    "(f.outcome = 'timeout' OR (fr.hash <> ?2 OR f.checks GLOB '" KW_OUTSIDE_CHECKS "*') " \
    "AND rtrim(f.checks, '" DOUBT "') <> ?10)"

/* Of a stored row that holds for no other key. */
#define IS_NARROW "cleared_at >= recorded_at OR outcome = 'timeout' OR " IS_DOUBTED("checks")

#define IS_REFUTED_WINNER \
    "EXISTS (SELECT 1 FROM shape_key k CROSS JOIN revision r ON r.id = k.revision_id WHERE k.id = e.key_id " \
    "AND EXISTS (SELECT 1 " FROM_REFUTATIONS "WHERE f.device_id = e.device_id AND " \
    STANDS_AGAINST("r.kernel", "r.hash", "k.key", "k.family", "e.variant", "e.code_hash", "1", "1") "))"

/* clang-format on */

enum {
    OWN_DIGITS = 15 /* after KW_OUTSIDE_CHECKS */
};

kw_hash kw_checks_add_outside(kw_hash own, const char *run)
{
    kw_hash checks = own;

    kw_hash_add_string(&checks, run);
    checks.hex[0] = *KW_OUTSIDE_CHECKS;
    memcpy(checks.hex + 1, own.hex + 1, OWN_DIGITS);
    return checks;
}

bool kw_checks_cover(const char *passed, const kw_hash *own)
{
    if (*passed == *KW_OUTSIDE_CHECKS)
        return strncmp(passed + 1, own->hex + 1, OWN_DIGITS) == 0;
    return strcmp(passed, own->hex) == 0;
}

static json_t *describe(const kw_suspect *suspect)
{
    const kw_key *key = suspect->key;
    const kw_device *device = suspect->device;

    return json_pack("[ssooOssiss?]", key->signature->name, key->revision, kw_key_text(key, KW_FORM_KEY),
                     kw_key_text(key, KW_FORM_SERIES), suspect->variant, suspect->code_hash, device->name,
                     device->target.sm_count, device->target.arch, suspect->checks);
}

kw_status kw_refutations_find(kw_store *store, const kw_suspect *suspect, kw_outcome *outcome, kw_text *why,
                              kw_error *err)
{
    json_t *params = describe(suspect), *rows;

    *outcome = KW_OUTCOME_OK;
    json_array_append_new(params, json_boolean(suspect->is_judged_here));
    KW_TRY(kw_sql_run(store->db,
                      "SELECT f.outcome, f.message, fk.key, fd.name AS device " FROM_REFUTATIONS
                      "WHERE " STANDS_AGAINST_SUSPECT " AND (NOT ?11 OR " IS_HERE ") "
                      "AND (?10 IS NULL OR NOT " MAY_BE_RETRIED ") ORDER BY f.recorded_at LIMIT 1",
                      params, &rows, err));
    const json_t *row = json_array_get(rows, 0);
    if (row) {
        *outcome = kw_outcome_parse(kw_json_string(row, "outcome"));
        kw_text_printf(why, "it failed an earlier trial at %s on %s (%s): %s", kw_json_string(row, "key"),
                       kw_json_string(row, "device"), kw_outcome_names[*outcome], kw_json_string(row, "message"));
    }
    json_decref(rows);
    return KW_OK;
}

kw_status kw_refutations_exist(kw_store *store, bool *out, kw_error *err)
{
    int64_t found = 0;

    kw_status status =
        kw_sql_id(store->db, "SELECT EXISTS (SELECT 1 FROM refutation WHERE recorded_at > cleared_at) AS id",
                  json_array(), &found, err);
    *out = found;
    return status;
}

static kw_status delete_refuted(kw_store *store, const char *table, const char *condition, json_t *params, int *dropped,
                                kw_error *err)
{
    kw_text sql = {0};

    kw_text_printf(&sql, "DELETE FROM %s AS e WHERE %s AND %s", table, condition, IS_REFUTED_WINNER);
    kw_status status = kw_sql_run(store->db, kw_text_string(&sql), params, NULL, err);
    if (status == KW_OK)
        *dropped += sqlite3_changes(store->db);
    kw_text_free(&sql);
    return status;
}

kw_status kw_refutations_apply(kw_store *store, const char *table, int *dropped, kw_error *err)
{
    return delete_refuted(store, table, "1", json_array(), dropped, err);
}

/* A failure is later than any clearing, even if the clock was set back. It never narrows one that stands. */
static kw_status add(kw_store *store, const kw_run *run, const char *stage, const kw_trial *trial,
                     const char *code_hash, int *dropped, kw_error *err)
{
    bool is_doubted = trial->outcome == KW_OUTCOME_WRONG && *run->checks == *KW_OUTSIDE_CHECKS;

    KW_TRY(kw_sql_run(store->db,
                      "INSERT INTO refutation SELECT key_id, device_id, ?2, ?3, ?4 || ?8, ?5, ?6, ?7, " KW_SQL_NOW
                      ", 0 FROM run WHERE id = ?1 ON CONFLICT DO UPDATE SET (checks, stage, outcome, message, "
                      "recorded_at) = (?4 || iif(" IS_NARROW ", ?8, ''), ?5, ?6, ?7, "
                      "max(excluded.recorded_at, cleared_at + 1)) "
                      "WHERE cleared_at >= recorded_at OR outcome = 'timeout' OR ?6 <> 'timeout'",
                      json_pack("[IOssssos]", (json_int_t)run->id, trial->variant, code_hash, run->checks, stage,
                                kw_outcome_names[trial->outcome], kw_json_text(kw_text_string(&trial->message)),
                                is_doubted ? DOUBT : ""),
                      NULL, err));
    return delete_refuted(store, "winner", "(e.code_hash = ?1 OR e.variant = ?2)",
                          json_pack("[sO]", code_hash, trial->variant), dropped, err);
}

/* Only a check as hard as the one that it failed clears it: those of a tuning run's finals, or of its first round. */
static kw_status clear(kw_store *store, const kw_run *run, const char *stage, const kw_trial *trial,
                       const char *code_hash, kw_error *err)
{
    json_t *params = describe(&(kw_suspect){&run->key, run->device, trial->variant, code_hash, true, run->checks});

    json_array_append_new(params, json_string(stage));
    return kw_sql_run(store->db,
                      "UPDATE refutation SET cleared_at = max(" KW_SQL_NOW ", recorded_at) WHERE rowid IN ("
                      "SELECT f.rowid " FROM_REFUTATIONS "WHERE " STANDS_AGAINST_SUSPECT " AND " IS_HERE
                      " AND " MAY_BE_RETRIED " AND ?11 IN ('final', f.stage))",
                      params, NULL, err);
}

kw_status kw_refutations_confirm(kw_store *store, const kw_run *run, int *dropped, kw_error *err)
{
    if (*run->checks != *KW_OUTSIDE_CHECKS)
        return KW_OK;
    KW_TRY(kw_sql_run(store->db, "UPDATE refutation SET checks = ?1 WHERE checks = ?1 || '" DOUBT "'",
                      json_pack("[s]", run->checks), NULL, err));
    return sqlite3_changes(store->db) ? kw_refutations_apply(store, "winner", dropped, err) : KW_OK;
}

kw_status kw_refutations_learn(kw_store *store, const kw_run *run, const char *stage, const kw_trial *trial,
                               int *dropped, kw_error *err)
{
    const kw_hash code = trial->cubin.code.size > 0 ? kw_cubin_code_hash(&trial->cubin) : (kw_hash){0};

    if (trial->outcome >= KW_OUTCOME_WRONG && !trial->was_known_to_fail)
        return add(store, run, stage, trial, code.hex, dropped, err);
    if (trial->outcome == KW_OUTCOME_OK && strcmp(run->purpose, "tune") == 0)
        return clear(store, run, stage, trial, code.hex, err);
    return KW_OK;
}
