#include "runtime/miss_log.h"

#include "core/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_TABLE_BYTES = 1 << 20,
    LOCK_TRIES = 200, /* a stopped process may hold the lock, and a call must not wait for it */
    LOCK_PAUSE_US = 1000
};

kw_status kw_miss_log_open(const char *folder, kw_miss_log *out, kw_error *err)
{
    char path[PATH_MAX + 2];

    *out = (kw_miss_log){0};
    if (!folder)
        folder = getenv("KERNWRIGHT_MISSES");
    if (!folder || !*folder)
        return KW_OK;
    snprintf(path, sizeof path, "%s/", folder);
    kw_path_make_folders(path);
    if (access(path, W_OK) != 0 || (out->folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return kw_fail(err, KW_ERROR_INPUT, "cannot log misses in %s: %s; name a folder that can be written", folder,
                       strerror(errno));
    if ((out->seen = json_object()))
        return KW_OK;
    close(out->folder);
    return kw_fail_memory(err);
}

void kw_miss_log_close(kw_miss_log *log)
{
    if (log->seen)
        close(log->folder);
    json_decref(log->seen);
    *log = (kw_miss_log){0};
}

/* An empty call cannot be timed, so a run-time dimension of 0 is written as a larger value of the same key. */
static bool spell(const kw_key *key, kw_text *header, kw_text *row)
{
    const kw_signature *signature = key->signature;
    kw_shape shape = key->shape;

    for (int i = 0; i < signature->dim_count; i++) {
        const kw_dim *dim = &signature->dims[i];
        if (kw_dim_is_run_time(dim) && shape.values[i] == 0)
            shape.values[i] = dim->kind == KW_DIM_BUCKET ? kw_dim_bucket(dim, 0).max
                              : dim->max > 0             ? dim->multiple_of
                                                         : 0;
        if (kw_dim_is_run_time(dim) && shape.values[i] == 0)
            return false;
    }
    json_t *values = kw_shape_to_json(signature, &shape);
    kw_text_printf(row, "\n"); /* so that a search finds whole lines only */
    for (int i = 0; i < signature->dim_count; i++) {
        const char *end = i + 1 < signature->dim_count ? "," : "\n";
        kw_text_printf(header, "%s%s", signature->dims[i].name, end);
        kw_json_append_plain(row, json_object_get(values, signature->dims[i].name));
        kw_text_printf(row, "%s", end);
    }
    json_decref(values);
    return header->size > 0 && !header->failed && !row->failed;
}

/* On a file system that has no locks, appending is safe enough without. */
static bool lock(int file)
{
    for (int i = 0; i < LOCK_TRIES; i++) {
        if (flock(file, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            return true;
        usleep(LOCK_PAUSE_US);
    }
    return false;
}

typedef enum outcome {
    LOGGED,
    OTHER_HEADER,
    FAILED
} outcome;

static outcome extend(int file, const kw_text *header, const kw_text *row, kw_text *table)
{
    struct stat facts;

    if (!lock(file) || fstat(file, &facts) != 0 || facts.st_size > MAX_TABLE_BYTES)
        return FAILED;
    size_t size = (size_t)facts.st_size;
    if (!kw_text_grow(table, size) || pread(file, table->data, size, 0) != (ssize_t)size)
        return FAILED;
    if (size == 0)
        kw_text_append(table, header->data, header->size);
    if (strncmp(table->data, header->data, header->size) != 0)
        return OTHER_HEADER;
    if (strstr(table->data, row->data))
        return LOGGED;
    kw_text_printf(table, "%s", row->data + (table->data[table->size - 1] == '\n'));
    if (!table->failed && write(file, table->data + size, table->size - size) == (ssize_t)(table->size - size))
        return LOGGED;
    int ignored = ftruncate(file, facts.st_size); /* half a row could read as another shape */
    (void)ignored;
    return FAILED;
}

static outcome add_row(const kw_miss_log *log, const char *name, const kw_text *header, const kw_text *row)
{
    int file = openat(log->folder, name, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666);
    kw_text table = {0};

    if (file < 0)
        return FAILED;
    outcome result = extend(file, header, row, &table);
    kw_text_free(&table);
    flock(file, LOCK_UN); /* closing is not enough while a forked child has the descriptor */
    close(file);
    return result;
}

/* It is written over and not emptied first, so that a reader always finds a path. */
static void note_script(const kw_miss_log *log, const kw_key *key, const char *script)
{
    char name[NAME_MAX + 1], path[PATH_MAX];

    snprintf(name, sizeof name, "%s" KW_MISS_LOG_SCRIPT, key->signature->name);
    if (!realpath(script, path))
        return;
    int file = openat(log->folder, name, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (file < 0)
        return;
    int size = lock(file) ? dprintf(file, "%s\n", path) : -1;
    int ignored = size > 0 ? ftruncate(file, size) : 0;
    (void)ignored;
    flock(file, LOCK_UN);
    close(file);
}

void kw_miss_log_add(kw_miss_log *log, const kw_key *key, const char *script)
{
    kw_text identity = {0}, header = {0}, row = {0};
    char name[NAME_MAX + 1];

    if (!log->seen)
        return;
    kw_text_printf(&identity, "%s ", key->revision);
    kw_shape_append(&identity, key->signature, &key->shape, KW_FORM_KEY);
    if (!json_object_get(log->seen, kw_text_string(&identity)) && spell(key, &header, &row)) {
        if (script)
            note_script(log, key, script);
        snprintf(name, sizeof name, "%s.csv", key->signature->name);
        outcome result = add_row(log, name, &header, &row);
        if (result == OTHER_HEADER) { /* a revision with other dimensions began that table */
            snprintf(name, sizeof name, "%s.%.8s.csv", key->signature->name, key->revision);
            result = add_row(log, name, &header, &row);
        }
        if (result == LOGGED)
            json_object_set_new(log->seen, kw_text_string(&identity), json_true());
    }
    kw_text_free(&identity);
    kw_text_free(&header);
    kw_text_free(&row);
}
