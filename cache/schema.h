/* The stored format, and the way from each version to the next. docs/database.md describes it. */
#ifndef KW_CACHE_SCHEMA_H
#define KW_CACHE_SCHEMA_H

#include "cache/sql.h"

#define KW_APPLICATION_ID 0x4B575254 /* "KWRT" */

/* steps[n] turns version n into version n + 1; an empty file is version 0. A released step never changes. */
typedef struct kw_schema {
    const char *const *steps;
    int version;
} kw_schema;

extern const kw_schema kw_current_schema;

/* The file's version. One that is newer than `schema`, or belongs to another program, is refused. */
kw_status kw_schema_check(const kw_schema *schema, sqlite3 *db, int *version, kw_error *err);

/* The same refusals from the file's header alone, before SQLite can lock the file, or replay its journal. */
kw_status kw_schema_check_header(const kw_schema *schema, sqlite3 *db, kw_error *err);

/* Takes every missing step in one transaction. Safe when many processes do so at once. */
kw_status kw_schema_upgrade(const kw_schema *schema, sqlite3 *db, kw_error *err);

#endif
