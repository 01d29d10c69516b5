#include "runtime/database.h"

#include <string.h>

enum {
    UPGRADE_WAIT_MS = 200,  /* a reader can do without the write that creates or upgrades the file */
    OPTIONAL_WAIT_MS = 1000 /* outlasts a tuner's commit, and is about what a compile costs */
};

static void note_trouble(kw_database *database, const kw_error *why)
{
    if (database->trouble.status == KW_OK)
        kw_error_set(&database->trouble, KW_ERROR_DATABASE, "%s", why->message);
}

static struct stat look_at_file(const kw_database *database)
{
    struct stat file = {0};

    if (database->path.data)
        stat(database->path.data, &file);
    return file;
}

static bool has_file_changed(const kw_database *database)
{
    const struct stat now = look_at_file(database), *then = &database->file;

    return now.st_ino != then->st_ino || now.st_size != then->st_size ||
           memcmp(&now.st_ctim, &then->st_ctim, sizeof now.st_ctim) != 0;
}

static kw_status replace_store(kw_database *database, kw_access access, int wait_ms, kw_error *err)
{
    const struct stat file = look_at_file(database);
    kw_store *store;

    KW_TRY(
        kw_store_open_as(&(kw_store_options){.access = access, .wait_ms = wait_ms}, database->path.data, &store, err));
    kw_store_close(database->store);
    database->store = store;
    database->file = file;
    database->openings++;
    database->should_reopen = access != database->access;
    return KW_OK;
}

static kw_status do_without(kw_database *database, const kw_error *why, kw_error *err)
{
    kw_store *empty;

    note_trouble(database, why);
    KW_TRY(kw_store_open_scratch(database->path.data ? database->path.data : "the database", &empty, err));
    empty->writable = false;
    kw_store_close(database->store);
    database->store = empty;
    database->file = look_at_file(database);
    database->openings++;
    return KW_OK;
}

static kw_status open_file(kw_database *database, const char *path, kw_error *err)
{
    kw_error why;

    KW_TRY(kw_store_locate(path, &database->path, err));
    if (database->access == KW_ACCESS_READ)
        return replace_store(database, KW_ACCESS_READ, database->wait_ms, err);
    if (replace_store(database, KW_ACCESS_WRITE, UPGRADE_WAIT_MS, &why) == KW_OK)
        return KW_OK;
    database->should_reopen = true;
    KW_TRY(replace_store(database, KW_ACCESS_READ_OR_EMPTY, database->wait_ms, err)); /* a read-only file system */
    if (database->file.st_ino == 0)
        note_trouble(database, &why);
    return KW_OK;
}

kw_status kw_database_open(const char *path, kw_access access, kw_database *out, kw_error *err)
{
    bool is_optional = access == KW_ACCESS_WRITE && !kw_store_is_named(path);
    kw_error why;

    *out = kw_database_borrow(NULL);
    out->access = access;
    out->is_optional = is_optional;
    out->wait_ms = is_optional ? OPTIONAL_WAIT_MS : KW_STORE_WAIT_MS;
    kw_status status = open_file(out, path, &why);
    if (status == KW_OK)
        return KW_OK;
    return is_optional ? do_without(out, &why, err) : kw_fail(err, status, "%s", why.message);
}

void kw_database_close(kw_database *database)
{
    kw_store_close(database->store);
    kw_text_free(&database->path);
    pthread_mutex_destroy(&database->lock);
}

static bool is_borrowed(const kw_database *database)
{
    return database->access == KW_ACCESS_NONE;
}

/* Goes back to the file where something else stands in for it. Whatever fails leaves things as they were. */
static void catch_up(kw_database *database)
{
    bool is_behind = database->path.data && database->store->is_copy && has_file_changed(database);

    if (!is_behind && !database->should_reopen)
        return;
    if (replace_store(database, database->access, 0, NULL) != KW_OK && is_behind && database->access != KW_ACCESS_READ)
        replace_store(database, KW_ACCESS_READ_OR_EMPTY, 0, NULL);
}

kw_store *kw_database_begin_read(kw_database *database)
{
    pthread_mutex_lock(&database->lock);
    if (!is_borrowed(database)) {
        catch_up(database);
        kw_store_set_wait(database->store, database->wait_ms);
    }
    return database->store;
}

/* A lock is waited for once, until a read gets through again. A damaged file is left alone until it changes. */
static kw_status forgive(kw_database *database, kw_status status, const kw_error *why, kw_error *err)
{
    if (status != KW_ERROR_DATABASE) {
        database->wait_ms = OPTIONAL_WAIT_MS;
        return status == KW_OK ? KW_OK : kw_fail(err, status, "%s", why->message);
    }
    if (kw_store_was_locked(database->store)) {
        note_trouble(database, why);
        database->wait_ms = 0;
        return KW_OK;
    }
    database->should_reopen = false;
    return do_without(database, why, err);
}

kw_status kw_database_end_read(kw_database *database, kw_status status, const kw_error *why, kw_error *err)
{
    if (database->is_optional)
        status = forgive(database, status, why, err);
    else if (status != KW_OK)
        kw_error_set(err, status, "%s", why->message);
    pthread_mutex_unlock(&database->lock);
    return status;
}

kw_store *kw_database_begin_write(kw_database *database)
{
    pthread_mutex_lock(&database->lock);
    kw_store *store = database->store;
    if (store->writable) {
        if (!is_borrowed(database))
            kw_store_set_wait(store, 0);
        return store;
    }
    if (database->is_optional && !store->is_export) {
        kw_error why;
        kw_error_set(&why, KW_ERROR_DATABASE, "%s cannot be written, so each process compiles again", store->path);
        note_trouble(database, &why);
    }
    pthread_mutex_unlock(&database->lock);
    return NULL;
}

void kw_database_end_write(kw_database *database, kw_status status, const kw_error *why)
{
    /* Processes that warm up together get in each other's way, and store the same cubins. */
    if (status != KW_OK && (is_borrowed(database) || !kw_store_was_locked(database->store)))
        note_trouble(database, why);
    pthread_mutex_unlock(&database->lock);
}

int64_t kw_database_poll(kw_database *database)
{
    int64_t version;

    if (pthread_mutex_trylock(&database->lock) != 0)
        return KW_UNKNOWN_VERSION;
    catch_up(database);
    kw_store_set_wait(database->store, 0);
    if (kw_store_read_version(database->store, &version, NULL) == KW_OK)
        version = database->openings << 32 | (version & UINT32_MAX);
    else
        version = KW_UNKNOWN_VERSION;
    pthread_mutex_unlock(&database->lock);
    return version;
}

bool kw_database_tell_trouble(kw_database *database, kw_text *notes)
{
    if (pthread_mutex_trylock(&database->lock) != 0)
        return false;
    bool has_news = database->trouble.status != KW_OK && !database->has_told;
    if (has_news && notes) {
        kw_text_printf(notes, "%sthe %sdatabase: %s", notes->size ? "; " : "", database->is_optional ? "default " : "",
                       database->trouble.message);
        database->has_told = true;
    }
    pthread_mutex_unlock(&database->lock);
    return has_news;
}
