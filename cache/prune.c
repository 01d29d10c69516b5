#include "cache/prune.h"

#include "cache/keys.h"

#define IS_RESUMABLE "(finished_at IS NULL AND started_at > " KW_SQL_NOW " - 7 * 86400000)"

kw_status kw_store_count(kw_store *store, json_t **out, kw_error *err)
{
    json_t *rows;

    *out = NULL;
    KW_TRY(kw_sql_run(store->db,
                      "SELECT (SELECT count(*) FROM winner) AS winners, (SELECT count(*) FROM build) AS builds, "
                      "(SELECT count(*) FROM run) AS runs, (SELECT count(*) FROM trial) AS trials, "
                      "(SELECT count(*) FROM cubin) AS cubins, page_count * page_size AS bytes "
                      "FROM pragma_page_count, pragma_page_size",
                      json_array(), &rows, err));
    *out = json_incref(json_array_get(rows, 0));
    json_decref(rows);
    return KW_OK;
}

kw_status kw_store_prune(kw_store *store, kw_error *err)
{
    static const char drop[] =
        "DELETE FROM run WHERE id NOT IN (SELECT run_id FROM winner) AND NOT " IS_RESUMABLE ";"
        "DELETE FROM trial WHERE stage <> 'final' AND run_id IN (SELECT run_id FROM winner);"
        "DELETE FROM cubin WHERE id NOT IN (SELECT cubin_id FROM winner UNION SELECT cubin_id FROM build);"
        "DELETE FROM shape_key WHERE id NOT IN "
        "(SELECT key_id FROM run UNION SELECT key_id FROM build UNION SELECT key_id FROM refutation);"
        "DELETE FROM device WHERE id NOT IN (SELECT device_id FROM run UNION SELECT device_id FROM refutation);"
        /* An empty latest revision stays, or the small library would go back to an older one. */
        "DELETE FROM revision AS r WHERE id NOT IN (SELECT revision_id FROM shape_key) AND NOT " KW_SQL_IS_LATEST;

    KW_TRY(kw_sql_begin(store->db, err));
    KW_TRY(kw_sql_end(store->db, kw_sql_script(store->db, drop, err), err));
    return kw_sql_script(store->db, "VACUUM", err);
}
