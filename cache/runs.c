#include "cache/runs.h"

#include "cache/refutations.h"
#include "core/machine_code.h"
#include "core/names.h"

const char *const kw_outcome_names[] = {"ok", "declined", "compile_error", "wrong", "crashed", "timeout"};

/* Of the runs `u`, those that run ?1 carries on, and itself. */
#define SAME_CONDITIONS                                                                                                \
    "u.finished_at IS NULL AND u.id <= ?1 AND (u.key_id, u.device_id, u.profile, u.timing, u.shape, u.inputs, "        \
    "u.purpose) = (SELECT key_id, device_id, profile, timing, shape, inputs, purpose FROM run WHERE id = ?1)"

kw_outcome kw_outcome_parse(const char *name)
{
    int position = kw_names_find(name, kw_outcome_names, KW_OUTCOME_COUNT);
    return position < 0 ? KW_OUTCOME_CRASHED : (kw_outcome)position;
}

void kw_trial_free(kw_trial *trial)
{
    json_decref(trial->variant);
    kw_cubin_free(&trial->cubin);
    kw_text_free(&trial->message);
    *trial = (kw_trial){0};
}

static kw_status start(kw_store *store, kw_run *run, const json_t *settings, kw_error *err)
{
    const kw_device *device = run->device;
    int64_t key_id, device_id;

    KW_TRY(kw_keys_intern(store, &run->key, &key_id, err));
    KW_TRY(kw_sql_id(store->db,
                     "INSERT INTO device (name, sm_count, arch) VALUES (?1, ?2, ?3) "
                     "ON CONFLICT (name, sm_count) DO UPDATE SET arch = ?3 RETURNING id",
                     json_pack("[sis]", device->name, device->target.sm_count, device->target.arch), &device_id, err));
    return kw_sql_id(
        store->db,
        "INSERT INTO run (uid, key_id, device_id, profile, timing, shape, inputs, purpose, settings, bytes, "
        "flops, started_at) VALUES (lower(hex(randomblob(16))), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, " KW_SQL_NOW
        ") RETURNING id",
        json_pack("[IIssossOff]", (json_int_t)key_id, (json_int_t)device_id, run->profile, run->timing,
                  kw_key_text(&run->key, KW_FORM_SHAPE), run->inputs, run->purpose, settings, run->bytes, run->flops),
        &run->id, err);
}

kw_status kw_run_start(kw_store *store, kw_run *run, const json_t *settings, kw_error *err)
{
    run->trial_count = 0;
    KW_TRY(kw_sql_begin(store->db, err));
    return kw_sql_end(store->db, start(store, run, settings, err), err);
}

static kw_status add_trial(kw_store *store, const kw_run *run, const char *stage, const kw_trial *trial, kw_error *err)
{
    bool ok = trial->outcome == KW_OUTCOME_OK, compiled = trial->cubin.code.size > 0;

    if (compiled)
        KW_TRY(kw_cubins_write(store, &trial->cubin, err));
    return kw_sql_run(store->db,
                      "INSERT INTO trial (run_id, number, stage, variant, cubin_hash, outcome, median_ns, spread_ns, "
                      "message, recorded_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, " KW_SQL_NOW ")",
                      json_pack("[IisOs?so?o?o?]", (json_int_t)run->id, run->trial_count + 1, stage, trial->variant,
                                compiled ? trial->cubin.hash.hex : NULL, kw_outcome_names[trial->outcome],
                                ok ? json_real(trial->median_ns) : NULL, ok ? json_real(trial->spread_ns) : NULL,
                                ok ? NULL : kw_json_text(kw_text_string(&trial->message))),
                      NULL, err);
}

kw_status kw_run_add_trial(kw_store *store, kw_run *run, const char *stage, const kw_trial *trial, kw_error *err)
{
    int dropped = 0;

    KW_TRY(kw_sql_begin(store->db, err));
    kw_status status = add_trial(store, run, stage, trial, err);
    if (status == KW_OK)
        status = kw_refutations_learn(store, run, stage, trial, &dropped, err);
    KW_TRY(kw_sql_end(store->db, status, err));
    run->trial_count++;
    run->dropped_winners = dropped;
    return KW_OK;
}

kw_status kw_run_set_floors(kw_store *store, const kw_run *run, double launch_ns, double floor_ns, kw_error *err)
{
    return kw_sql_run(store->db, "UPDATE run SET launch_ns = ?, floor_ns = ? WHERE id = ?",
                      json_pack("[ffI]", launch_ns, floor_ns, (json_int_t)run->id), NULL, err);
}

static kw_status finish(kw_store *store, kw_run *run, const kw_trial *winner, kw_error *err)
{
    KW_TRY(kw_sql_run(store->db, "UPDATE run AS u SET finished_at = " KW_SQL_NOW " WHERE " SAME_CONDITIONS,
                      json_pack("[I]", (json_int_t)run->id), NULL, err));
    if (!winner)
        return KW_OK;
    const kw_hash code = kw_cubin_code_hash(&winner->cubin);
    KW_TRY(kw_cubins_write(store, &winner->cubin, err));
    KW_TRY(
        kw_sql_run(store->db,
                   "INSERT OR REPLACE INTO winner (key_id, device_id, profile, variant, cubin_id, run_id, median_ns, "
                   "spread_ns, code_hash, checks, recorded_at) SELECT key_id, device_id, profile, ?2, (SELECT id "
                   "FROM cubin WHERE hash = ?3), id, ?4, ?5, ?6, ?7, " KW_SQL_NOW " FROM run WHERE id = ?1",
                   json_pack("[IOsffss]", (json_int_t)run->id, winner->variant, winner->cubin.hash.hex,
                             winner->median_ns, winner->spread_ns, code.hex, run->checks),
                   NULL, err));
    KW_TRY(kw_entries_seal_winner(store, run->id, err));
    KW_TRY(kw_refutations_confirm(store, run, &run->dropped_winners, err));
    return kw_keys_make_latest(store, &run->key, err);
}

kw_status kw_run_finish(kw_store *store, kw_run *run, const kw_trial *winner, kw_error *err)
{
    run->dropped_winners = 0;
    KW_TRY(kw_sql_begin(store->db, err));
    return kw_sql_end(store->db, finish(store, run, winner, err), err);
}

kw_status kw_run_read_unfinished(kw_store *store, const kw_run *run, json_t **trials, kw_error *err)
{
    return kw_sql_run(store->db,
                      "SELECT t.stage, t.variant, t.outcome, t.median_ns, t.spread_ns, t.message FROM run u "
                      "CROSS JOIN trial t ON t.run_id = u.id WHERE u.id <> ?1 AND " SAME_CONDITIONS
                      " ORDER BY u.id, t.number",
                      json_pack("[I]", (json_int_t)run->id), trials, err);
}

kw_status kw_run_list_neighbours(kw_store *store, const kw_run *run, json_t **runs, kw_error *err)
{
    const kw_key *key = &run->key;

    return kw_sql_run(store->db,
                      "SELECT max(u.id) AS id, u.shape FROM revision r CROSS JOIN shape_key k ON k.revision_id = r.id "
                      "CROSS JOIN run u ON u.key_id = k.id CROSS JOIN device d ON d.id = u.device_id "
                      "WHERE (r.kernel, r.hash, k.family) = (?, ?, ?) AND k.key <> ? "
                      "AND (d.name, d.sm_count, u.profile, u.timing, u.purpose) = (?, ?, ?, ?, 'tune') "
                      "AND EXISTS (SELECT 1 FROM trial WHERE run_id = u.id AND stage = 'search' AND outcome = 'ok') "
                      "GROUP BY k.id ORDER BY 1 DESC",
                      json_pack("[ssoosiss]", key->signature->name, key->revision, kw_key_text(key, KW_FORM_SERIES),
                                kw_key_text(key, KW_FORM_KEY), run->device->name, run->device->target.sm_count,
                                run->profile, run->timing),
                      runs, err);
}

kw_status kw_run_read_fastest(kw_store *store, int64_t run_id, int most, json_t **trials, kw_error *err)
{
    return kw_sql_run(store->db,
                      "SELECT variant, median_ns FROM trial WHERE run_id = ?1 AND stage = 'search' AND outcome = 'ok' "
                      "AND variant NOT IN (SELECT variant FROM trial WHERE run_id = ?1 AND outcome <> 'ok') "
                      "ORDER BY median_ns, number LIMIT ?2",
                      json_pack("[Ii]", (json_int_t)run_id, most), trials, err);
}

kw_status kw_run_read_finalists(kw_store *store, int64_t run_id, json_t **trials, kw_error *err)
{
    return kw_sql_run(store->db,
                      "SELECT t.variant, t.median_ns, t.spread_ns, c.resources FROM trial t "
                      "LEFT JOIN cubin c ON c.hash = t.cubin_hash "
                      "WHERE t.run_id = ? AND t.stage = 'final' AND t.outcome = 'ok' ORDER BY t.median_ns, t.number",
                      json_pack("[I]", (json_int_t)run_id), trials, err);
}
