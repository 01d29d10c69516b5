#include "cache/sql.h"

#include "core/names.h"

#include <string.h>

/* SQLite calls a quota, a limit on a file's size and a failing disk all the same. */
static const char *cause_of(sqlite3 *db, int code)
{
    int reason = code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(db) : 0;

    if (code == SQLITE_IOERR && !reason) /* a failed commit leaves it with the file alone */
        sqlite3_file_control(db, "main", SQLITE_FCNTL_LAST_ERRNO, &reason);
    return reason ? strerror(reason) : sqlite3_errmsg(db);
}

kw_status kw_sql_fail(sqlite3 *db, kw_error *err)
{
    const char *path = sqlite3_db_filename(db, "main");
    int code = sqlite3_errcode(db) & 0xFF;
    const char *advice = code == SQLITE_CORRUPT ? "; move the file aside and tune again"
                         : code == SQLITE_BUSY  ? "; another process has held it for too long"
                                                : "";

    return kw_fail(err, KW_ERROR_DATABASE, "%s: %s%s", path && *path ? path : "the database", cause_of(db, code),
                   advice);
}

static int bind(sqlite3_stmt *statement, int position, const json_t *value)
{
    if (json_is_null(value))
        return sqlite3_bind_null(statement, position);
    if (json_is_integer(value))
        return sqlite3_bind_int64(statement, position, json_integer_value(value));
    if (json_is_boolean(value))
        return sqlite3_bind_int(statement, position, json_is_true(value));
    if (json_is_real(value))
        return sqlite3_bind_double(statement, position, json_real_value(value));
    if (json_is_string(value))
        return sqlite3_bind_text(statement, position, json_string_value(value), -1, SQLITE_TRANSIENT);

    kw_text text = {0};
    kw_json_append(&text, value);
    int code = text.failed ? SQLITE_NOMEM : sqlite3_bind_text(statement, position, text.data, -1, SQLITE_TRANSIENT);
    kw_text_free(&text);
    return code;
}

static bool holds_statement(sqlite3 *db, const char *sql)
{
    sqlite3_stmt *statement = NULL;
    bool found = *sql && (sqlite3_prepare_v2(db, sql, -1, &statement, NULL) != SQLITE_OK || statement);

    sqlite3_finalize(statement);
    return found;
}

kw_status kw_sql_prepare(sqlite3 *db, const char *sql, json_t *params, sqlite3_stmt **out, kw_error *err)
{
    *out = NULL;
    if (!params)
        return kw_fail(err, KW_ERROR_INPUT, "a name for the database is not valid UTF-8, or memory ran out");
    const char *rest;
    int code = sqlite3_prepare_v2(db, sql, -1, out, &rest);
    for (size_t i = 0; code == SQLITE_OK && i < json_array_size(params); i++)
        code = bind(*out, (int)i + 1, json_array_get(params, i));
    json_decref(params);
    if (code == SQLITE_OK && *out && !holds_statement(db, rest))
        return KW_OK;

    kw_status status =
        code == SQLITE_OK ? kw_fail(err, KW_ERROR_INPUT, "give exactly one SQL statement") : kw_sql_fail(db, err);
    sqlite3_finalize(*out);
    *out = NULL;
    return status;
}

static json_t *read_column(sqlite3_stmt *statement, int column, const char *name)
{
    static const char *const json_columns[] = {"signature", "plan", "resources", "variant", "settings"};

    switch (sqlite3_column_type(statement, column)) {
    case SQLITE_INTEGER:
        return json_integer(sqlite3_column_int64(statement, column));
    case SQLITE_FLOAT:
        return json_real(sqlite3_column_double(statement, column));
    case SQLITE_TEXT: {
        const char *text = (const char *)sqlite3_column_text(statement, column);
        bool is_json = kw_names_find(name, json_columns, KW_COUNT(json_columns)) >= 0;
        json_t *parsed = text && is_json ? json_loads(text, 0, NULL) : NULL;
        return parsed || !text ? parsed : kw_json_text(text);
    }
    default:
        return NULL;
    }
}

static kw_status visit_rows(sqlite3_stmt *statement, kw_row_visitor *visit, void *user, kw_error *err)
{
    kw_status status = KW_OK;
    int code = SQLITE_DONE;

    while (status == KW_OK && (code = sqlite3_step(statement)) == SQLITE_ROW) {
        if (!visit)
            continue;
        json_t *row = json_object();
        for (int i = 0; i < sqlite3_column_count(statement); i++) {
            const char *name = sqlite3_column_name(statement, i);
            if (name)
                json_object_set_new(row, name, read_column(statement, i, name));
        }
        status = row ? visit(user, row, err) : kw_fail_memory(err);
        json_decref(row);
    }
    if (status == KW_OK && code != SQLITE_DONE)
        status = kw_sql_fail(sqlite3_db_handle(statement), err);
    sqlite3_finalize(statement);
    return status;
}

static kw_status collect(void *rows, json_t *row, kw_error *err)
{
    return json_array_append(rows, row) == 0 ? KW_OK : kw_fail_memory(err);
}

kw_status kw_sql_finish(sqlite3_stmt *statement, json_t *rows, kw_error *err)
{
    return visit_rows(statement, rows ? collect : NULL, rows, err);
}

kw_status kw_sql_each(sqlite3 *db, const char *sql, json_t *params, kw_row_visitor *visit, void *user, kw_error *err)
{
    sqlite3_stmt *statement;

    KW_TRY(kw_sql_prepare(db, sql, params, &statement, err));
    return visit_rows(statement, visit, user, err);
}

static kw_status pour(sqlite3_stmt *reader, sqlite3_stmt *writer, kw_error *err)
{
    int code;

    while ((code = sqlite3_step(reader)) == SQLITE_ROW) {
        code = SQLITE_OK;
        for (int i = 0; code == SQLITE_OK && i < sqlite3_column_count(reader); i++)
            code = sqlite3_bind_value(writer, i + 1, sqlite3_column_value(reader, i));
        if (code != SQLITE_OK || sqlite3_step(writer) != SQLITE_DONE)
            return kw_sql_fail(sqlite3_db_handle(writer), err);
        sqlite3_reset(writer);
    }
    return code == SQLITE_DONE ? KW_OK : kw_sql_fail(sqlite3_db_handle(reader), err);
}

kw_status kw_sql_copy(sqlite3 *from, const char *select, sqlite3 *to, const char *insert, kw_error *err)
{
    sqlite3_stmt *reader, *writer = NULL;

    kw_status status = kw_sql_prepare(from, select, json_array(), &reader, err);
    if (status == KW_OK && (status = kw_sql_prepare(to, insert, json_array(), &writer, err)) == KW_OK)
        status = pour(reader, writer, err);
    sqlite3_finalize(reader);
    sqlite3_finalize(writer);
    return status;
}

kw_status kw_sql_run(sqlite3 *db, const char *sql, json_t *params, json_t **rows, kw_error *err)
{
    sqlite3_stmt *statement;

    if (rows)
        *rows = NULL;
    KW_TRY(kw_sql_prepare(db, sql, params, &statement, err));
    json_t *found = rows ? json_array() : NULL;
    kw_status status = kw_sql_finish(statement, found, err);
    if (status == KW_OK && rows)
        *rows = found;
    else
        json_decref(found);
    return status;
}

kw_status kw_sql_id(sqlite3 *db, const char *sql, json_t *params, int64_t *id, kw_error *err)
{
    json_t *rows;

    KW_TRY(kw_sql_run(db, sql, params, &rows, err));
    *id = kw_json_integer(json_array_get(rows, 0), "id");
    json_decref(rows);
    return KW_OK;
}

kw_status kw_sql_script(sqlite3 *db, const char *sql, kw_error *err)
{
    return sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK ? KW_OK : kw_sql_fail(db, err);
}

kw_status kw_sql_begin(sqlite3 *db, kw_error *err)
{
    return kw_sql_script(db, "BEGIN IMMEDIATE", err);
}

kw_status kw_sql_end(sqlite3 *db, kw_status status, kw_error *err)
{
    if (status == KW_OK)
        status = kw_sql_script(db, "COMMIT", err);
    if (status != KW_OK && !sqlite3_get_autocommit(db))
        sqlite3_exec(db, "ROLLBACK", NULL, NULL, NULL);
    return status;
}
