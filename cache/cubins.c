#include "cache/cubins.h"

#include <stdio.h>
#include <string.h>

kw_hash kw_cubins_checksum(const char *hash, const char *arch, const char *plan, const void *code, size_t size)
{
    kw_hash sum = {0};

    snprintf(sum.hex, sizeof sum.hex, "%s", hash);
    kw_hash_add_string(&sum, arch);
    kw_hash_add_string(&sum, plan);
    kw_hash_add(&sum, code, size);
    return sum;
}

static kw_hash checksum(const kw_cubin *cubin, const char *plan)
{
    return kw_cubins_checksum(cubin->hash.hex, cubin->arch, plan, cubin->code.data, cubin->code.size);
}

static const char *text_at(sqlite3_stmt *statement, int column)
{
    const char *text = (const char *)sqlite3_column_text(statement, column);
    return text ? text : "";
}

static kw_status read_row(const kw_store *store, sqlite3_stmt *row, kw_cubin *cubin, kw_error *err)
{
    const void *code = sqlite3_column_blob(row, 4);

    kw_text_append(&cubin->code, code, code ? (size_t)sqlite3_column_bytes(row, 4) : 0);
    KW_TRY(kw_text_status(&cubin->code, err));
    snprintf(cubin->arch, sizeof cubin->arch, "%s", text_at(row, 0));
    cubin->resources = json_loads(text_at(row, 2), 0, NULL);
    cubin->plan = json_loads(text_at(row, 3), 0, NULL);
    kw_hash sum = checksum(cubin, text_at(row, 3));
    if (!cubin->plan || !cubin->resources || strcmp(sum.hex, text_at(row, 1)) != 0)
        return kw_fail(err, KW_ERROR_NOT_FOUND, "its cubin in %s is damaged; run autotune for this shape again",
                       store->path);
    return KW_OK;
}

kw_status kw_cubins_read(kw_store *store, const char *hash, kw_cubin *out, kw_error *err)
{
    sqlite3_stmt *row;

    *out = (kw_cubin){0};
    snprintf(out->hash.hex, sizeof out->hash.hex, "%s", hash);
    KW_TRY(kw_sql_prepare(store->db, "SELECT arch, checksum, resources, plan, code FROM cubin WHERE hash = ?",
                          json_pack("[s]", hash), &row, err));
    int code = sqlite3_step(row);
    kw_status status = code == SQLITE_ROW    ? read_row(store, row, out, err)
                       : code == SQLITE_DONE ? kw_fail(err, KW_ERROR_NOT_FOUND, "its cubin is not in %s", store->path)
                                             : kw_sql_fail(store->db, err);
    sqlite3_finalize(row);
    if (status != KW_OK)
        kw_cubin_free(out);
    return status;
}

kw_status kw_cubins_write(kw_store *store, const kw_cubin *cubin, kw_error *err)
{
    kw_text plan = {0};
    sqlite3_stmt *statement;

    kw_json_append(&plan, cubin->plan);
    kw_hash sum = checksum(cubin, kw_text_string(&plan));
    json_t *params =
        json_pack("[sssOs]", cubin->hash.hex, cubin->arch, sum.hex, cubin->resources, plan.failed ? NULL : plan.data);
    kw_text_free(&plan);
    KW_TRY(kw_sql_prepare(
        store->db,
        "INSERT INTO cubin (hash, arch, checksum, resources, plan, code) VALUES (?1, ?2, ?3, ?4, ?5, ?6) "
        "ON CONFLICT (hash) DO UPDATE SET arch = ?2, checksum = ?3, resources = ?4, plan = ?5, code = ?6 "
        "WHERE (arch, checksum, resources, plan, code) <> (?2, ?3, ?4, ?5, ?6)",
        params, &statement, err));
    sqlite3_bind_blob64(statement, 6, cubin->code.data, cubin->code.size, SQLITE_STATIC);
    return kw_sql_finish(statement, NULL, err);
}
