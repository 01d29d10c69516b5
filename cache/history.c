#include "cache/history.h"

#include <string.h>

/* Of the runs `o`, those of the same subject as the run `u`; and those whose times can be compared with its. */
#define SAME_SUBJECT "o.key_id = u.key_id AND o.device_id = u.device_id AND o.profile = u.profile"
#define COMPARABLE SAME_SUBJECT " AND o.timing = u.timing AND o.shape = u.shape AND o.inputs = u.inputs"
#define JOIN_TRIALS " CROSS JOIN trial t ON t.run_id = o.id"
#define FAILURES_BY(columns)                                                                                           \
    "SELECT t.outcome, t.message, count(*) AS count, min(t.variant) AS variant FROM run u CROSS JOIN run o "           \
    "ON " SAME_SUBJECT JOIN_TRIALS " WHERE u.id = ? AND t.outcome <> 'ok' GROUP BY " columns                           \
    " ORDER BY t.outcome IN ('declined', 'compile_error'), count DESC, " columns

/* Of the winner `w`, under the key `k` and the revision `r`. A copy keeps its time and its date. */
#define IS_CARRIED                                                                                                     \
    "EXISTS (SELECT 1 FROM revision lr CROSS JOIN shape_key lk ON lk.revision_id = lr.id AND lk.key = k.key "          \
    "CROSS JOIN winner lw ON lw.key_id = lk.id WHERE lr.kernel = r.kernel "                                            \
    "AND (ifnull(lr.stored_at, 0), r.hash) > (ifnull(r.stored_at, 0), lr.hash) "                                       \
    "AND (lw.device_id, lw.profile, lw.code_hash, lw.recorded_at, lw.median_ns) = "                                    \
    "(w.device_id, w.profile, w.code_hash, w.recorded_at, w.median_ns))"

/* The caller's visitor, of one of these kinds. */
typedef struct walk {
    kw_subject_visitor *subject;
    kw_past_trial_visitor *trial;
    kw_failure_visitor *failure;
    void *user;
} walk;

static kw_status show_subject(void *user, json_t *row, kw_error *err)
{
    const walk *w = user;
    const kw_subject subject = {
        .kernel = kw_json_string(row, "kernel"),
        .revision = kw_json_string(row, "revision"),
        .key = kw_json_string(row, "key"),
        .device = kw_json_string(row, "device"),
        .profile = kw_json_string(row, "profile"),
        .is_latest = kw_json_integer(row, "latest") != 0,
        .is_carried = kw_json_integer(row, "carried") != 0,
        .sm_count = (int)kw_json_integer(row, "sm_count"),
        .trials = kw_json_integer(row, "trials"),
        .failed = kw_json_integer(row, "failed"),
        .variant = json_object_get(row, "variant"),
        .median_ns = kw_json_number(row, "median_ns"),
        .spread_ns = kw_json_number(row, "spread_ns"),
        .run = kw_json_integer(row, "run"),
        .timing = kw_json_string(row, "timing"),
        .shape = kw_json_string(row, "shape"),
        .bytes = kw_json_number(row, "bytes"),
        .floor_ns = kw_json_number(row, "floor_ns"),
    };
    return w->subject(w->user, &subject, err);
}

static kw_status show_trial(void *user, json_t *row, kw_error *err)
{
    const walk *w = user;
    const kw_past_trial trial = {
        .is_first_round = strcmp(kw_json_string(row, "stage"), "search") == 0,
        .variant = json_object_get(row, "variant"),
        .median_ns = kw_json_number(row, "median_ns"),
    };

    (void)err;
    w->trial(w->user, &trial);
    return KW_OK;
}

static kw_status show_failure(void *user, json_t *row, kw_error *err)
{
    const walk *w = user;
    const kw_failure failure = {
        .outcome = kw_json_string(row, "outcome"),
        .message = kw_json_string(row, "message"),
        .count = kw_json_integer(row, "count"),
        .variant = json_object_get(row, "variant"),
    };

    (void)err;
    w->failure(w->user, &failure);
    return KW_OK;
}

kw_status kw_history_each_subject(kw_store *store, const char *kernel, kw_subject_visitor *visit, void *user,
                                  kw_error *err)
{
    return kw_sql_each(
        store->db,
        "SELECT r.kernel, r.hash AS revision, r.stored_at IS NULL OR " KW_SQL_IS_LATEST " AS latest, k.key, "
        "d.name AS device, d.sm_count, s.profile, s.trials, s.failed, w.variant, w.median_ns, w.spread_ns, "
        "u.id AS run, u.timing, u.shape, u.bytes, (SELECT o.floor_ns FROM run o WHERE " COMPARABLE
        " AND o.floor_ns NOT NULL ORDER BY o.started_at DESC, o.uid LIMIT 1) AS floor_ns, " IS_CARRIED " AS carried "
        "FROM (SELECT o.key_id, o.device_id, o.profile, count(t.number) AS trials, "
        "count(*) FILTER (WHERE t.outcome <> 'ok') AS failed FROM run o LEFT JOIN trial t ON t.run_id = o.id "
        "GROUP BY o.key_id, o.device_id, o.profile) s "
        "CROSS JOIN shape_key k ON k.id = s.key_id CROSS JOIN revision r ON r.id = k.revision_id "
        "CROSS JOIN device d ON d.id = s.device_id "
        "LEFT JOIN winner w ON w.key_id = s.key_id AND w.device_id = s.device_id AND w.profile = s.profile "
        "CROSS JOIN run u ON u.id = coalesce(w.run_id, (SELECT id FROM run WHERE key_id = s.key_id "
        "AND device_id = s.device_id AND profile = s.profile ORDER BY started_at DESC, uid LIMIT 1)) "
        "WHERE ?1 IS NULL OR r.kernel = ?1 ORDER BY latest DESC, r.kernel, r.stored_at DESC, r.hash, d.name, "
        "d.sm_count, s.profile, k.family COLLATE by_number, k.key COLLATE by_number",
        json_pack("[s?]", kernel), show_subject, &(walk){.subject = visit, .user = user}, err);
}

kw_status kw_history_each_trial(kw_store *store, const kw_subject *subject, kw_past_trial_visitor *visit, void *user,
                                kw_error *err)
{
    return kw_sql_each(
        store->db,
        "SELECT t.stage, t.variant, iif(t.variant IN (SELECT t.variant FROM run u CROSS JOIN run o "
        "ON " SAME_SUBJECT JOIN_TRIALS " WHERE u.id = ?1 AND t.outcome <> 'ok'), NULL, t.median_ns) AS median_ns "
        "FROM run u CROSS JOIN run o ON " COMPARABLE JOIN_TRIALS
        " WHERE u.id = ?1 ORDER BY o.started_at, o.uid, t.number",
        json_pack("[I]", (json_int_t)subject->run), show_trial, &(walk){.trial = visit, .user = user}, err);
}

kw_status kw_history_each_failure(kw_store *store, const kw_subject *subject, int most, kw_failure_visitor *visit,
                                  void *user, kw_error *err)
{
    return kw_sql_each(store->db, FAILURES_BY("t.outcome, t.message") " LIMIT ?",
                       json_pack("[Ii]", (json_int_t)subject->run, most), show_failure,
                       &(walk){.failure = visit, .user = user}, err);
}

kw_status kw_history_each_failed_variant(kw_store *store, const kw_subject *subject, kw_failure_visitor *visit,
                                         void *user, kw_error *err)
{
    return kw_sql_each(store->db, FAILURES_BY("t.outcome, t.variant, t.message"),
                       json_pack("[I]", (json_int_t)subject->run), show_failure,
                       &(walk){.failure = visit, .user = user}, err);
}

kw_status kw_history_read_signature(kw_store *store, const kw_subject *subject, kw_signature **out, kw_error *err)
{
    json_t *rows;

    *out = NULL;
    KW_TRY(kw_sql_run(store->db, "SELECT signature FROM revision WHERE kernel = ? AND hash = ?",
                      json_pack("[ss]", subject->kernel, subject->revision), &rows, err));
    kw_signature_parse(json_object_get(json_array_get(rows, 0), "signature"), out, NULL);
    json_decref(rows);
    return KW_OK;
}
