/* The commands that change a whole database: merge and prune. */
#include "cache/entries.h"
#include "cache/merge.h"
#include "cache/prune.h"
#include "tuner/command/commands.h"
#include "tuner/inheritance.h"

#include <string.h>
#include <unistd.h>

static kw_status open_db(const kw_request *request, kw_access access, kw_store **out, kw_error *err)
{
    KW_TRY(kw_store_open(kw_request_value(request, KW_OPT_DB, 0), access, out, err));
    return access == KW_ACCESS_WRITE ? kw_store_need_writable(*out, err) : KW_OK;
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
    kw_error why;

    kw_status status = kw_store_open(path, KW_ACCESS_READ, &source, &why);
    kw_store_close(source);
    if (status == KW_ERROR_NOT_FOUND)
        return kw_fail(err, KW_ERROR_INPUT, "there is no database at %s", path);
    return status == KW_OK ? KW_OK : kw_fail(err, status, "nothing was merged, because of %s: %s", path, why.message);
}

/* The entries that callers by name do not get, since another revision of their kernel was stored later. */
static kw_status read_displaced(kw_store *store, kw_entries *out, kw_error *err)
{
    kw_entries all = {0};

    kw_status status = kw_entries_list(store, NULL, &all, err);
    KW_FOR_EACH_ENTRY (entry, &all)
        if (status == KW_OK && !entry->is_latest)
            status = kw_entries_add(out, kw_entry_copy(entry), err);
    kw_entries_free(&all);
    return status;
}

/* The list is in the order of its kernels. */
static kw_entries entries_of(const kw_entries *list, const char *kernel)
{
    kw_entries part = {0};

    KW_FOR_EACH_ENTRY (entry, list)
        if (strcmp(entry->kernel, kernel) == 0 && part.count++ == 0)
            part.items = entry;
    return part;
}

static void warn(const kw_text *line)
{
    kw_console_tell(KW_NEWS_WARNING, kw_text_string(line));
}

static void warn_of_displaced(const kw_entries *before, const kw_entries *after)
{
    for (size_t first = 0; first < after->count;) {
        const char *kernel = after->items[first].kernel;
        const kw_entries displaced = entries_of(after, kernel);
        kw_text line = {0};
        first += displaced.count;
        if (displaced.count <= entries_of(before, kernel).count)
            continue;
        kw_text_printf(
            &line, "the files hold several revisions of \"%s\", and for callers by name the one stored last displaces ",
            kernel);
        kw_inheritance_append(&line, &displaced);
        kw_text_printf(&line, "; tuning or building with the script carries over those whose code it still gives");
        warn(&line);
        kw_text_free(&line);
    }
}

static void tell_of_losses(const kw_merge_losses *losses, json_t *result)
{
    kw_text line = {0};

    json_object_set_new(result, "refuted", json_integer(losses->refuted));
    json_object_set_new(result, "damaged", json_integer(losses->damaged));
    if (losses->refuted > 0)
        kw_console_print("left out: %d winner(s) whose code a trial found wrong\n", losses->refuted);
    kw_text_printf(&line,
                   "%d incoming winner(s) or build(s) are damaged, such as %s. Where the key has a sound one, that "
                   "stays; otherwise run autotune for it again",
                   losses->damaged, kw_text_string(&losses->damaged_keys));
    if (losses->damaged > 0)
        warn(&line);
    kw_text_free(&line);
}

static kw_status merge(kw_store *store, const char *const *paths, int count, json_t **result, kw_error *err)
{
    kw_entries displaced_before = {0}, displaced = {0};
    kw_merge_losses losses = {0};
    json_t *before;

    kw_status status = kw_store_count(store, &before, err);
    if (status == KW_OK)
        status = read_displaced(store, &displaced_before, err);
    if (status == KW_OK)
        status = kw_merge(store, paths, count, &losses, err);
    if (status == KW_OK)
        status = read_displaced(store, &displaced, err);
    if (status == KW_OK && (status = describe_change(store, json_incref(before), result, err)) == KW_OK) {
        tell_of_losses(&losses, *result);
        warn_of_displaced(&displaced_before, &displaced);
    }
    kw_entries_free(&displaced_before);
    kw_entries_free(&displaced);
    kw_text_free(&losses.damaged_keys);
    json_decref(before);
    return status;
}

kw_status kw_command_merge(const kw_request *request, json_t **result, kw_error *err)
{
    const char *paths[KW_MAX_WORDS] = {request->operand};
    int count = 1 + request->rest_count;
    kw_store *store;

    memcpy((void *)(paths + 1), (const void *)request->rest, (size_t)request->rest_count * sizeof *paths);
    for (int i = 0; i < count; i++)
        KW_TRY(check_source(paths[i], err));
    kw_status status = open_db(request, KW_ACCESS_WRITE, &store, err);
    if (status == KW_OK)
        status = merge(store, paths, count, result, err);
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
