#include "cache/export.h"

#include "cache/functions.h"
#include "cache/prune.h"
#include "cache/refutations.h"

/* clang-format off */

#define OLDER_KEYS "(SELECT k.id FROM revision r JOIN shape_key k ON k.revision_id = r.id WHERE NOT " KW_SQL_IS_LATEST ")"

static const char keep_latest[] =
    "DELETE FROM winner WHERE key_id IN " OLDER_KEYS ";"
    "DELETE FROM build WHERE key_id IN " OLDER_KEYS ";"
    "INSERT INTO mark VALUES ('export')";

static const char select_damaged[] =
    "SELECT r.kernel, k.key, CASE WHEN NOT " KW_SQL_CUBIN_IS_WHOLE("c") " THEN 'cubin' "
    "WHEN NOT " KW_SQL_SIGNATURE_IS_WHOLE("r") " THEN 'signature' WHEN NOT e.is_sealed THEN e.kind END AS part FROM ("
    "SELECT key_id, cubin_id, 'winner' AS kind, seal IS " KW_SQL_WINNER_SEAL("w") " AS is_sealed FROM winner w UNION "
    "SELECT key_id, cubin_id, 'build', seal IS " KW_SQL_BUILD_SEAL("b") " FROM build b) e "
    "CROSS JOIN shape_key k ON k.id = e.key_id CROSS JOIN revision r ON r.id = k.revision_id "
    "CROSS JOIN cubin c ON c.id = e.cubin_id WHERE part NOT NULL";

/* clang-format on */

static kw_status refuse_damaged(void *store, json_t *row, kw_error *err)
{
    return kw_fail(err, KW_ERROR_DATABASE, "in %s, the %s of %s %s is damaged; run autotune for this shape again",
                   ((kw_store *)store)->path, kw_json_string(row, "part"), kw_json_string(row, "kernel"),
                   kw_json_string(row, "key"));
}

kw_status kw_export_finish(kw_store *scratch, int *refuted, kw_error *err)
{
    *refuted = 0;
    KW_TRY(kw_sql_script(scratch->db, keep_latest, err));
    KW_TRY(kw_refutations_apply(scratch, "winner", refuted, err));
    KW_TRY(kw_sql_each(scratch->db, select_damaged, json_array(), refuse_damaged, scratch, err));
    return kw_store_prune(scratch, err);
}

kw_status kw_export_append(kw_text *bytes, kw_store *scratch, kw_error *err)
{
    sqlite3_int64 size;
    unsigned char *file = sqlite3_serialize(scratch->db, "main", &size, 0);

    if (!file)
        return kw_fail_memory(err);
    kw_text_append(bytes, file, (size_t)size);
    sqlite3_free(file);
    return kw_text_status(bytes, err);
}
