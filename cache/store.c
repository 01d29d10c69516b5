#include "cache/store.h"

#include "cache/functions.h"
#include "core/names.h"
#include "core/path.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

bool kw_store_is_named(const char *path)
{
    return path || variable("KERNWRIGHT_DB");
}

/* The path is made absolute, so that SQLite never takes it for a URI or for ":memory:". */
kw_status kw_store_locate(const char *path, kw_text *out, kw_error *err)
{
    const char *cache = variable("XDG_CACHE_HOME"), *home = variable("HOME");

    if (!path)
        path = variable("KERNWRIGHT_DB");
    if (path && !*path)
        return kw_fail(err, KW_ERROR_INPUT, "the database's path is empty");
    if (path && *path != '/') {
        char folder[PATH_MAX];
        kw_text_printf(out, "%s/", getcwd(folder, sizeof folder) ? folder : ".");
    }
    if (path)
        kw_text_printf(out, "%s", path);
    else if (cache && *cache == '/')
        kw_text_printf(out, "%s/kernwright/kernwright.db", cache);
    else if (home && *home == '/')
        kw_text_printf(out, "%s/.cache/kernwright/kernwright.db", home);
    else
        return kw_fail(err, KW_ERROR_INPUT, "there is no home folder to keep the database in; set KERNWRIGHT_DB");
    return kw_text_status(out, err);
}

static kw_status connect(const char *path, int flags, sqlite3 **db, kw_error *err)
{
    if (sqlite3_open_v2(path, db, SQLITE_OPEN_READWRITE | flags, NULL) != SQLITE_OK) {
        int reason = sqlite3_system_errno(*db);
        return kw_fail(err, KW_ERROR_DATABASE, "cannot open the database %s: %s", path,
                       reason ? strerror(reason) : sqlite3_errmsg(*db));
    }
    return kw_functions_define(*db, err);
}

/* A file that may not be changed is upgraded in a private copy. */
static kw_status switch_to_copy(kw_store *store, kw_error *err)
{
    sqlite3 *copy = NULL;
    kw_status status = connect(":memory:", 0, &copy, err);

    if (status == KW_OK && store->db) {
        sqlite3_backup *backup = sqlite3_backup_init(copy, "main", store->db, "main");
        int code = backup ? sqlite3_backup_step(backup, -1) : SQLITE_NOMEM;
        sqlite3_backup_finish(backup);
        if (code != SQLITE_DONE)
            status = kw_fail(err, KW_ERROR_DATABASE, "%s: %s", store->path, sqlite3_errstr(code));
    }
    sqlite3_close(store->db);
    store->db = copy;
    store->is_copy = true;
    return status;
}

/* Format 1 has no mark. Its exports have no trials, and were made read-only. */
static kw_status detect_export(kw_store *store, int version, const struct stat *file, kw_error *err)
{
    int64_t found = 0;

    if (version > 1)
        KW_TRY(
            kw_sql_id(store->db, "SELECT count(*) AS id FROM mark WHERE name = 'export'", json_array(), &found, err));
    else if (version == 1 && !(file->st_mode & 0222))
        KW_TRY(kw_sql_id(store->db, "SELECT NOT EXISTS (SELECT 1 FROM trial) AS id", json_array(), &found, err));
    store->is_export = found;
    return KW_OK;
}

static kw_status open_file(const kw_store_options *options, kw_store *store, kw_error *err)
{
    const kw_schema *schema = options->schema ? options->schema : &kw_current_schema;
    const kw_access access = options->access;
    struct stat file = {.st_mode = 0666};
    bool missing = stat(store->path, &file) != 0;
    int version = 0;
    kw_error why;

    if (missing && access != KW_ACCESS_WRITE && errno != ENOENT)
        return kw_fail(err, KW_ERROR_DATABASE, "cannot open the database %s: %s", store->path, strerror(errno));
    if (missing && access == KW_ACCESS_READ)
        return kw_fail(err, KW_ERROR_NOT_FOUND, "there is no database at %s; make one with autotune", store->path);
    if (!missing && !S_ISREG(file.st_mode))
        return kw_fail(err, KW_ERROR_DATABASE, "cannot open the database %s: it is not a file", store->path);
    if (missing && access == KW_ACCESS_WRITE)
        kw_path_make_folders(store->path);

    /* Even a reader asks for write access, which it needs to undo a killed writer's half-made commit. */
    if (!missing || access == KW_ACCESS_WRITE) {
        KW_TRY(connect(store->path, access == KW_ACCESS_WRITE ? SQLITE_OPEN_CREATE : 0, &store->db, err));
        kw_store_set_wait(store, options->wait_ms);
        KW_TRY(kw_schema_check_header(schema, store->db, err));
        KW_TRY(kw_schema_check(schema, store->db, &version, err));
        KW_TRY(detect_export(store, version, &file, err));
        store->writable = access == KW_ACCESS_WRITE && !store->is_export && !sqlite3_db_readonly(store->db, "main");
    }
    if (version < schema->version && !store->writable)
        KW_TRY(switch_to_copy(store, err));
    if (version < schema->version && kw_schema_upgrade(schema, store->db, &why) != KW_OK)
        return kw_fail(err, why.status, "%s%s%s", store->is_copy ? store->path : "", store->is_copy ? ": " : "",
                       why.message);
    return kw_sql_script(store->db, store->writable ? "PRAGMA foreign_keys = ON" : "PRAGMA query_only = ON", err);
}

/* Takes over `store`. */
static kw_status hand_over(kw_store *store, kw_status status, kw_store **out)
{
    if (status == KW_OK)
        *out = store;
    else
        kw_store_close(store);
    return status;
}

kw_status kw_store_open_as(const kw_store_options *options, const char *path, kw_store **out, kw_error *err)
{
    kw_store *store = calloc(1, sizeof *store);
    kw_text chosen = {0};

    *out = NULL;
    if (!store)
        return kw_fail_memory(err);
    kw_status status = kw_store_locate(path, &chosen, err);
    store->path = chosen.data;
    if (status == KW_OK)
        status = open_file(options, store, err);
    return hand_over(store, status, out);
}

kw_status kw_store_open(const char *path, kw_access access, kw_store **out, kw_error *err)
{
    return kw_store_open_as(&(kw_store_options){.access = access, .wait_ms = KW_STORE_WAIT_MS}, path, out, err);
}

kw_status kw_store_open_scratch(const char *name, kw_store **out, kw_error *err)
{
    kw_store *store = calloc(1, sizeof *store);

    *out = NULL;
    if (!store)
        return kw_fail_memory(err);
    *store = (kw_store){.path = strdup(name), .writable = true};
    kw_status status = store->path ? switch_to_copy(store, err) : kw_fail_memory(err);
    if (status == KW_OK)
        status = kw_schema_upgrade(&kw_current_schema, store->db, err);
    if (status == KW_OK)
        status = kw_sql_script(store->db, "PRAGMA foreign_keys = ON", err);
    return hand_over(store, status, out);
}

kw_status kw_store_need_writable(const kw_store *store, kw_error *err)
{
    if (store->is_export)
        return kw_fail(err, KW_ERROR_DATABASE,
                       "%s is an export, which is read-only; name another file with --db, and merge the export into it "
                       "to keep its winners",
                       store->path);
    if (!store->writable)
        return kw_fail(err, KW_ERROR_DATABASE, "%s is read-only; name another file with --db", store->path);
    return KW_OK;
}

void kw_store_set_wait(kw_store *store, int wait_ms)
{
    sqlite3_busy_timeout(store->db, wait_ms);
}

bool kw_store_was_locked(const kw_store *store)
{
    return sqlite3_errcode(store->db) == SQLITE_BUSY;
}

kw_status kw_store_read_version(kw_store *store, int64_t *out, kw_error *err)
{
    return kw_sql_id(store->db, "SELECT data_version AS id FROM pragma_data_version", json_array(), out, err);
}

void kw_store_close(kw_store *store)
{
    if (!store)
        return;
    sqlite3_close(store->db);
    free(store->path);
    free(store);
}

static int allow_reading(void *user, int action, const char *table, const char *b, const char *c, const char *d)
{
    (void)user, (void)b, (void)c, (void)d;
    /* SQLite asks this when it first sets up a table such as json_each. It never lets a statement do it. */
    if (action == SQLITE_UPDATE && strcmp(table, "sqlite_master") == 0)
        return SQLITE_OK;
    bool reads =
        action == SQLITE_SELECT || action == SQLITE_READ || action == SQLITE_FUNCTION || action == SQLITE_RECURSIVE;
    return reads ? SQLITE_OK : SQLITE_DENY;
}

kw_status kw_store_query(kw_store *store, const char *sql, json_t *params, json_t **rows, kw_error *err)
{
    sqlite3_set_authorizer(store->db, allow_reading, NULL);
    kw_status status = kw_sql_run(store->db, sql, params, rows, err);
    bool denied = status != KW_OK && sqlite3_errcode(store->db) == SQLITE_AUTH;
    sqlite3_set_authorizer(store->db, NULL, NULL);
    return denied ? kw_fail(err, KW_ERROR_INPUT, "a query may only read the database; use SELECT") : status;
}

kw_status kw_profile_check(const char *name, kw_error *err)
{
    size_t length = strnlen(name, KW_NAME_BYTES);
    json_t *utf8 = length < KW_NAME_BYTES ? json_string(name) : NULL;
    bool valid = utf8 && length > 0;

    json_decref(utf8);
    for (size_t i = 0; i < length; i++)
        valid = valid && (unsigned char)name[i] >= ' ' && name[i] != 0x7F;
    return valid ? KW_OK
                 : kw_fail(err, KW_ERROR_INPUT,
                           "a profile's name is 1 to %d bytes of UTF-8, with no control characters", KW_NAME_BYTES - 1);
}
