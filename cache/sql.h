/* Statements with bound parameters, and rows as JSON. Nothing outside this folder calls SQLite. */
#ifndef KW_CACHE_SQL_H
#define KW_CACHE_SQL_H

#include "core/json.h"

#include <sqlite3.h>
#include <stdint.h>

/* Reports the connection's last error. */
kw_status kw_sql_fail(sqlite3 *db, kw_error *err);

/* Takes over `params`, an array. An object or an array among them is bound as its JSON text. */
kw_status kw_sql_prepare(sqlite3 *db, const char *sql, json_t *params, sqlite3_stmt **out, kw_error *err);

/*
 * Steps to the end and finalizes. Each row is added to `rows`, unless that is NULL, as an object without its NULL and
 * BLOB columns. Columns that the schema says hold JSON are parsed.
 */
kw_status kw_sql_finish(sqlite3_stmt *statement, json_t *rows, kw_error *err);

/* Both of the above. *rows is a new array; pass NULL to ignore the rows. */
kw_status kw_sql_run(sqlite3 *db, const char *sql, json_t *params, json_t **rows, kw_error *err);

/* Shows the rows one at a time, so that memory does not grow with their number. A failure of `visit` ends it. */
typedef kw_status kw_row_visitor(void *user, json_t *row, kw_error *err);
kw_status kw_sql_each(sqlite3 *db, const char *sql, json_t *params, kw_row_visitor *visit, void *user, kw_error *err);

/* Runs `insert` once for each row of `select`, with the row's columns as its parameters. */
kw_status kw_sql_copy(sqlite3 *from, const char *select, sqlite3 *to, const char *insert, kw_error *err);

/* For a statement that gives one row with a column named id. */
kw_status kw_sql_id(sqlite3 *db, const char *sql, json_t *params, int64_t *id, kw_error *err);

/* Several statements, with no parameters. */
kw_status kw_sql_script(sqlite3 *db, const char *sql, kw_error *err);

/* A transaction takes the write lock at once, so that two writers never deadlock. */
kw_status kw_sql_begin(sqlite3 *db, kw_error *err);
/* Commits if `status` is KW_OK, and otherwise rolls back. Returns the outcome. */
kw_status kw_sql_end(sqlite3 *db, kw_status status, kw_error *err);

#endif
