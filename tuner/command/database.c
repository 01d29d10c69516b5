/* The commands that work on whole databases: merge, prune, export and report. */
#include "cache/merge.h"
#include "cache/prune.h"
#include "cache/shipped.h"
#include "core/path.h"
#include "tuner/command/commands.h"
#include "tuner/command/output.h"
#include "tuner/report/report.h"

#include <string.h>
#include <unistd.h>

static kw_status open_db(const kw_request *request, kw_access access, kw_store **out, kw_error *err)
{
    KW_TRY(kw_store_open(kw_request_value(request, KW_OPT_DB, 0), access, out, err));
    if (access == KW_ACCESS_WRITE && !(*out)->writable)
        return kw_fail(err, KW_ERROR_DATABASE, "%s is read-only; name another file with --db", (*out)->path);
    return KW_OK;
}

/* Takes over `before`. */
static kw_status describe_change(kw_store *store, json_t *before, json_t **result, kw_error *err)
{
    json_t *after, *count;
    const char *name;

    *result = json_pack("{s:o, s:o}", "database", kw_json_text(store->path), "before", before);
    KW_TRY(kw_store_count(store, &after, err));
    json_t *table = json_pack("[[sss]]", "", "before", "after");
    json_object_foreach (after, name, count) {
        json_t *row = kw_columns_add_row(table);
        kw_columns_add(row, "%s", name);
        kw_columns_add_value(row, json_object_get(json_object_get(*result, "before"), name));
        kw_columns_add_value(row, count);
    }
    kw_console_print_table(table);
    kw_console_print("stored in %s\n", store->path);
    return json_object_set_new(*result, "after", after) == 0 ? KW_OK : kw_fail_memory(err);
}

/* Before --db is made. */
static kw_status check_source(const char *path, kw_error *err)
{
    kw_store *source;

    kw_status status = kw_store_open(path, KW_ACCESS_READ, &source, err);
    kw_store_close(source);
    return status == KW_ERROR_NOT_FOUND ? kw_fail(err, KW_ERROR_INPUT, "there is no database at %s", path) : status;
}

kw_status kw_command_merge(const kw_request *request, json_t **result, kw_error *err)
{
    const char *paths[KW_MAX_WORDS] = {request->operand};
    int count = 1 + request->rest_count;
    json_t *before = NULL;
    int64_t dropped = 0;
    kw_store *store;

    memcpy((void *)(paths + 1), (const void *)request->rest, (size_t)request->rest_count * sizeof *paths);
    for (int i = 0; i < count; i++)
        KW_TRY(check_source(paths[i], err));
    kw_status status = open_db(request, KW_ACCESS_WRITE, &store, err);
    if (status == KW_OK && (status = kw_store_count(store, &before, err)) == KW_OK)
        status = kw_merge(store, paths, count, &dropped, err);
    if (status == KW_OK && (status = describe_change(store, json_incref(before), result, err)) == KW_OK)
        json_object_set_new(*result, "refuted", json_integer(dropped));
    if (status == KW_OK && dropped > 0)
        kw_console_print("left out: %lld winner(s) that a later trial found wrong\n", (long long)dropped);
    json_decref(before);
    kw_store_close(store);
    return status;
}

kw_status kw_command_prune(const kw_request *request, json_t **result, kw_error *err)
{
    json_t *before = NULL;
    kw_store *store;

    if (request->operand)
        return kw_fail(err, KW_ERROR_INPUT, "prune takes no \"%.200s\"; name the database with --db", request->operand);
    KW_TRY(open_db(request, KW_ACCESS_READ, &store, err)); /* a mistyped name must not make a file */
    kw_store_close(store);
    kw_status status = open_db(request, KW_ACCESS_WRITE, &store, err);
    if (status == KW_OK && (status = kw_store_count(store, &before, err)) == KW_OK)
        status = kw_store_prune(store, err);
    if (status == KW_OK)
        status = describe_change(store, json_incref(before), result, err);
    json_decref(before);
    kw_store_close(store);
    return status;
}

/* What export and report read: the database, and the one kernel that they may be narrowed to. */
typedef struct source {
    const kw_request *request;
    const char *path; /* of -o */
    kw_store *store;
    kw_known_kernel known;
    const char *kernel;
} source;

static kw_status read_source(const kw_request *request, kw_status (*body)(const source *, json_t **, kw_error *),
                             json_t **result, kw_error *err)
{
    bool has_shapes = request->given & (KW_OPT(SHAPE) | KW_OPT(SHAPES));
    const char *kernel = request->operand ? request->operand : has_shapes ? KW_DEFAULT_KERNEL : NULL;
    source s = {.request = request, .path = kw_request_value(request, KW_OPT_OUTPUT, 0)};

    kw_status status = open_db(request, KW_ACCESS_READ, &s.store, err);
    if (status == KW_OK && kernel && (status = kw_known_kernel_open(s.store, kernel, &s.known, err)) == KW_OK)
        s.kernel = s.known.signature->name;
    if (status == KW_OK)
        status = body(&s, result, err);
    kw_known_kernel_close(&s.known);
    kw_store_close(s.store);
    return status;
}

static kw_status refuse_empty(const source *s, const char *what, kw_error *err)
{
    return kw_fail(err, KW_ERROR_NOT_FOUND, "%s has no %s%s%s to export; tune first, or name another file with --db",
                   s->store->path, what, s->kernel ? " of " : "", s->kernel ? s->kernel : "");
}

static kw_status export_database(const source *s, json_t **result, kw_error *err)
{
    kw_store *small = NULL;
    kw_text scratch = {0}, bytes = {0};
    kw_output output;

    kw_text_printf(&scratch, "%s.%d", s->path, (int)getpid());

    kw_status status = kw_output_open(s->path, s->store, true, &output, err);
    if (status == KW_OK && (status = kw_store_open(kw_text_string(&scratch), KW_ACCESS_WRITE, &small, err)) == KW_OK)
        status = kw_merge_deployable(small, s->store, s->kernel, err);
    if (status == KW_OK && (status = kw_store_count(small, result, err)) == KW_OK &&
        kw_json_integer(*result, "cubins") == 0)
        status = refuse_empty(s, "winners or builds", err);
    kw_store_close(small);
    if (status == KW_OK && (status = kw_text_read_file(&bytes, scratch.data, SIZE_MAX / 2, err)) == KW_OK)
        fwrite(bytes.data, 1, bytes.size, output.file);
    if (small)
        unlink(scratch.data);
    kw_text_free(&scratch);
    kw_text_free(&bytes);
    KW_TRY(kw_output_close(&output, status, err));
    json_object_set_new(*result, "file", kw_json_text(s->path));
    kw_console_print("wrote %s: %lld winners and %lld builds in %lld bytes\n", s->path,
                     kw_json_integer(*result, "winners"), kw_json_integer(*result, "builds"),
                     kw_json_integer(*result, "bytes"));
    return KW_OK;
}

static kw_status write_text(const source *s, const kw_text *text, json_t **result, kw_error *err)
{
    size_t count = json_array_size(*result);
    kw_output output;

    kw_status status = kw_output_open(s->path, s->store, false, &output, err);
    if (status == KW_OK)
        fputs(kw_text_string(text), output.file);
    KW_TRY(kw_output_close(&output, status, err));
    json_decref(*result);
    *result = json_pack("{s:o, s:I}", "file", kw_json_text(s->path), "winners", (json_int_t)count);
    kw_console_print("wrote %s: %zu winners\n", s->path, count);
    return KW_OK;
}

static kw_status export(const source *s, json_t **result, kw_error *err)
{
    static const char *const database_suffixes[] = {".db", ".sqlite", ".sqlite3"};
    kw_text text = {0};
    json_t *winner;
    size_t i;

    for (i = 0; s->path && i < KW_COUNT(database_suffixes); i++)
        if (kw_path_has_suffix(s->path, database_suffixes[i]))
            return export_database(s, result, err);
    KW_TRY(kw_shipped_list(s->store, s->kernel, result, err));
    json_array_foreach (*result, i, winner)
        kw_shipped_append(&text, winner);
    kw_status status = i == 0 ? refuse_empty(s, "winners", err) : kw_text_status(&text, err);
    if (status == KW_OK && s->path)
        status = write_text(s, &text, result, err);
    else if (status == KW_OK)
        kw_console_print_text(&text);
    kw_text_free(&text);
    return status;
}

kw_status kw_command_export(const kw_request *request, json_t **result, kw_error *err)
{
    return read_source(request, export, result, err);
}

/* The keys of --shape and --shapes, as the names in an object; NULL for all. */
static kw_status read_keys(const source *s, json_t **keys, kw_error *err)
{
    kw_key key = {.signature = s->known.signature};
    json_t *shapes, *shape;
    size_t i;

    *keys = NULL;
    if (!key.signature)
        return KW_OK;
    KW_TRY(kw_setup_shapes(s->request, key.signature, KW_NEED_KEY, &shapes, err));
    *keys = json_array_size(shapes) > 0 ? json_object() : NULL;
    json_array_foreach (shapes, i, shape) {
        kw_shape_parse(key.signature, json_string_value(shape), KW_NEED_KEY, &key.shape, NULL);
        json_t *text = kw_key_text(&key, KW_FORM_KEY);
        json_object_set_new(*keys, json_string_value(text), json_true());
        json_decref(text);
    }
    json_decref(shapes);
    return KW_OK;
}

static kw_status report(const source *s, json_t **result, kw_error *err)
{
    kw_output output;
    json_t *keys;

    KW_TRY(read_keys(s, &keys, err));
    kw_status status = kw_output_open(s->path, s->store, false, &output, err);
    if (status == KW_OK)
        status = kw_report_write(s->store, s->kernel, keys, output.file, result, err);
    json_decref(keys);
    KW_TRY(kw_output_close(&output, status, err));
    json_object_set_new(*result, "file", kw_json_text(s->path));
    kw_console_print("wrote %s: %lld winners and %lld trials, of which %lld failed\n", s->path,
                     kw_json_integer(*result, "winners"), kw_json_integer(*result, "trials"),
                     kw_json_integer(*result, "failed"));
    return KW_OK;
}

kw_status kw_command_report(const kw_request *request, json_t **result, kw_error *err)
{
    return read_source(request, report, result, err);
}
