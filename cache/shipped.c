#include "cache/shipped.h"

#include "cache/functions.h"

#include <stdlib.h>
#include <string.h>

kw_status kw_shipped_list(kw_store *store, const char *kernel, json_t **out, kw_error *err)
{
    return kw_sql_run(
        store->db,
        "SELECT kernel, key, device, sm_count, arch, profile, timing, median_us, revision, code_hash, variant FROM ("
        "SELECT r.kernel, k.key, k.family, d.name AS device, d.sm_count, d.arch, w.profile, u.timing, "
        "round(w.median_ns) / 1000 AS median_us, r.hash AS revision, w.code_hash, w.variant, row_number() OVER ("
        "PARTITION BY r.kernel, k.key, d.id, w.profile ORDER BY r.stored_at DESC, r.hash) AS age "
        "FROM winner w JOIN shape_key k ON k.id = w.key_id JOIN revision r ON r.id = k.revision_id "
        "JOIN device d ON d.id = w.device_id JOIN run u ON u.id = w.run_id WHERE (?1 IS NULL OR r.kernel = ?1) "
        "AND w.seal = " KW_SQL_WINNER_SEAL("w") ") "
                                                "WHERE age = 1 ORDER BY kernel, device, sm_count, profile, family "
                                                "COLLATE by_number, key COLLATE by_number",
        json_pack("[s?]", kernel), out, err);
}

void kw_shipped_append(kw_text *text, const json_t *winner)
{
    char *line = json_dumps(winner, JSON_COMPACT | JSON_REAL_PRECISION(15));

    if (line)
        kw_text_printf(text, "%s\n", line);
    else
        text->failed = true;
    free(line);
}

static bool is_whole(json_t *winner)
{
    const char *word;
    json_t *variant;

    return json_unpack(winner, "{s:s, s:s, s:s, s:s, s:s, s:s, s:o}", "kernel", &word, "key", &word, "device", &word,
                       "arch", &word, "profile", &word, "revision", &word, "variant", &variant) == 0 &&
           json_is_object(variant);
}

/* Most lines are other kernels', and a miss should not pay for parsing them. One name may begin another. */
static bool may_name(const char *line, size_t length, const char *kernel)
{
    size_t size = strlen(kernel);

    for (const char *at = line; (at = memmem(at, length - (size_t)(at - line), kernel, size)); at += size)
        if (at[size] == '"')
            return true;
    return false;
}

kw_status kw_shipped_read(const char *path, const char *text, const char *kernel, kw_entries *entries, kw_error *err)
{
    for (int number = 1; *text; number++) {
        size_t length = strcspn(text, "\n");
        if (may_name(text, length, kernel)) {
            json_t *winner = json_loadb(text, length, 0, NULL);
            kw_status status = KW_OK;
            if (!winner || !is_whole(winner))
                status = kw_fail(err, KW_ERROR_DATABASE,
                                 "%s:%d: this is not a winner; write the file with autotune export", path, number);
            else if (strcmp(kw_json_string(winner, "kernel"), kernel) == 0)
                status = kw_entries_add(entries, kw_entry_from_row(KW_ENTRY_SHIPPED, winner), err);
            json_decref(winner);
            KW_TRY(status);
        }
        text += length + (text[length] == '\n');
    }
    return KW_OK;
}
