/* An open database. One thread uses it at a time. */
#ifndef KW_CACHE_STORE_H
#define KW_CACHE_STORE_H

#include "cache/schema.h"

#define KW_DEFAULT_PROFILE "default"

enum {
    KW_STORE_WAIT_MS = 60000
};

typedef enum kw_access {
    KW_ACCESS_NONE,          /* for callers that will open no database */
    KW_ACCESS_READ,          /* a missing file is KW_ERROR_NOT_FOUND */
    KW_ACCESS_READ_OR_EMPTY, /* a missing file reads as an empty database, and is not created */
    KW_ACCESS_WRITE /* creates the file and its folders; an export or a write-protected file still opens for reading */
} kw_access;

typedef struct kw_store {
    sqlite3 *db;
    char *path;
    bool writable;
    bool is_export;
    bool is_copy; /* held in memory, so it does not follow the file */
} kw_store;

typedef struct kw_store_options {
    kw_access access;
    int wait_ms; /* for another process's lock */
    const kw_schema *schema;
} kw_store_options;

/* A NULL path means KERNWRIGHT_DB, else kernwright/kernwright.db in the XDG cache folder. */
kw_status kw_store_open(const char *path, kw_access access, kw_store **out, kw_error *err);
kw_status kw_store_open_as(const kw_store_options *options, const char *path, kw_store **out, kw_error *err);
void kw_store_close(kw_store *store);

/* Whether the user chose the file, by `path` or by KERNWRIGHT_DB. */
bool kw_store_is_named(const char *path);

/* The absolute path that kw_store_open would use. */
kw_status kw_store_locate(const char *path, kw_text *out, kw_error *err);

/* An empty, writable database in memory. Messages call it `name`. */
kw_status kw_store_open_scratch(const char *name, kw_store **out, kw_error *err);

/* Fails, with the reason, unless the database can take results. */
kw_status kw_store_need_writable(const kw_store *store, kw_error *err);

/* Changes how long each statement waits for another process's lock. */
void kw_store_set_wait(kw_store *store, int wait_ms);

/* Whether the last statement failed only because of such a lock. */
bool kw_store_was_locked(const kw_store *store);

/* A number that changes whenever another connection commits. */
kw_status kw_store_read_version(kw_store *store, int64_t *out, kw_error *err);

/* Runs one statement that a user wrote. It may only read. Takes over `params`. */
kw_status kw_store_query(kw_store *store, const char *sql, json_t *params, json_t **rows, kw_error *err);

/* A profile's name is 1 to 63 bytes of UTF-8, with no control characters. */
kw_status kw_profile_check(const char *name, kw_error *err);

#endif
