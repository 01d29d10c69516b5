/* An open database. One thread uses it at a time. */
#ifndef KW_CACHE_STORE_H
#define KW_CACHE_STORE_H

#include "cache/schema.h"

#define KW_DEFAULT_PROFILE "default"

typedef enum kw_access {
    KW_ACCESS_NONE,          /* for callers that will open no database */
    KW_ACCESS_READ,          /* a missing file is KW_ERROR_NOT_FOUND */
    KW_ACCESS_READ_OR_EMPTY, /* a missing file reads as an empty database, and is not created */
    KW_ACCESS_WRITE          /* creates the file and its folders; a write-protected file still opens for reading */
} kw_access;

typedef struct kw_store {
    sqlite3 *db;
    char *path;
    bool writable;
} kw_store;

/* A NULL path means KERNWRIGHT_DB, else kernwright/kernwright.db in the XDG cache folder. */
kw_status kw_store_open(const char *path, kw_access access, kw_store **out, kw_error *err);
kw_status kw_store_open_as(const kw_schema *schema, const char *path, kw_access access, kw_store **out, kw_error *err);
void kw_store_close(kw_store *store);

/* Runs one statement that a user wrote. It may only read. Takes over `params`. */
kw_status kw_store_query(kw_store *store, const char *sql, json_t *params, json_t **rows, kw_error *err);

/* A profile's name is 1 to 63 bytes of UTF-8, with no control characters. */
kw_status kw_profile_check(const char *name, kw_error *err);

#endif
