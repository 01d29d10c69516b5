/* autotune misses */
#include "generator/embedded.h"
#include "runtime/miss_log.h"
#include "tuner/command/commands.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static kw_status add_script(const char *path, json_t *by_name, kw_error *err)
{
    kw_script *script;

    KW_TRY(kw_script_open(path, &script, err));
    json_object_set_new(by_name, script->signature->name, json_string_nocheck(path));
    kw_script_close(script);
    return KW_OK;
}

static int is_table(const struct dirent *entry)
{
    const char *extension = strrchr(entry->d_name, '.');

    return *entry->d_name != '.' && extension && strcmp(extension, ".csv") == 0;
}

/* A script on the command line; else the one that the log noted; else the built-in kernel. */
static kw_status find_kernel(const char *folder, const char *table, const json_t *by_name, kw_text *out, kw_error *err)
{
    char name[NAME_MAX + 1], note[PATH_MAX + NAME_MAX + 16];

    snprintf(name, sizeof name, "%.*s", (int)strcspn(table, "."), table);
    snprintf(note, sizeof note, "%s/%s" KW_MISS_LOG_SCRIPT, folder, name);
    if (json_object_get(by_name, name)) {
        kw_text_printf(out, "%s", kw_json_string(by_name, name));
        return KW_OK;
    }
    kw_status status = kw_text_read_file(out, note, PATH_MAX, err);
    if (status == KW_OK && out->size > 0 && out->data[out->size - 1] == '\n')
        out->data[--out->size] = '\0';
    if (status != KW_ERROR_NOT_FOUND)
        return status;
    if (!kw_embedded_find("scripts/kernels/", name, ".lua"))
        return kw_fail(err, KW_ERROR_INPUT, "%s is not built in; give the path of its script after the folder", name);
    kw_text_printf(out, "%s", name);
    return KW_OK;
}

/* As `autotune KERNEL --shapes TABLE` would, with the same options. */
static kw_status tune_table(const kw_request *request, const char *kernel, const char *path, json_t *results,
                            kw_error *err)
{
    kw_request *own = malloc(sizeof *own);
    json_t *tuned = NULL;

    if (!own)
        return kw_fail_memory(err);
    *own = *request;
    own->operand = kernel;
    own->given |= KW_OPT(SHAPES);
    own->options[own->count] = KW_OPT_SHAPES;
    own->values[own->count++] = path;
    kw_status status = kw_command_tune(own, &tuned, err);
    json_array_extend(results, tuned);
    json_decref(tuned);
    free(own);
    return status;
}

static kw_status take_table(const kw_request *request, const char *table, const json_t *by_name, json_t *results,
                            kw_error *err)
{
    kw_text path = {0}, kernel = {0};
    kw_status status = KW_OK;
    struct stat file;

    kw_text_printf(&path, "%s/%s", request->operand, table);
    bool is_empty = stat(kw_text_string(&path), &file) == 0 && file.st_size == 0; /* its first row is on the way */
    if (!is_empty && (status = find_kernel(request->operand, table, by_name, &kernel, err)) == KW_OK)
        status = tune_table(request, kw_text_string(&kernel), kw_text_string(&path), results, err);
    if (status != KW_OK)
        kw_error_set(err, status, "%s: %s", table, err->message);
    kw_text_free(&path);
    kw_text_free(&kernel);
    return status;
}

/* A table that fails does not stop the others. */
static kw_status take_tables(const kw_request *request, struct dirent **tables, int count, const json_t *by_name,
                             json_t *results, kw_error *err)
{
    kw_error first = {0}, why;
    int failed = 0;

    for (int i = 0; i < count; i++) {
        if (take_table(request, tables[i]->d_name, by_name, results, &why) == KW_OK)
            continue;
        if (count > 1)
            kw_console_tell(KW_NEWS_WARNING, why.message);
        if (failed++ == 0)
            first = why;
    }
    if (count == 0)
        kw_console_print("%s has no misses\n", request->operand);
    if (failed == 0)
        return KW_OK;
    return kw_fail(err, first.status, "%d of %d tables were not fully tuned; the first was %s", failed, count,
                   first.message);
}

static kw_status take_folder(const kw_request *request, const json_t *by_name, json_t *results, kw_error *err)
{
    struct dirent **tables;
    int count = scandir(request->operand, &tables, is_table, alphasort);

    if (count < 0)
        return kw_fail(err, KW_ERROR_INPUT, "cannot read the folder %s: %s", request->operand, strerror(errno));
    kw_status status = take_tables(request, tables, count, by_name, results, err);
    for (int i = 0; i < count; i++)
        free(tables[i]);
    free((void *)tables);
    return status;
}

kw_status kw_command_misses(const kw_request *request, json_t **result, kw_error *err)
{
    json_t *by_name = json_object();
    kw_effort effort;

    kw_status status = kw_setup_effort(request, &effort, err);
    for (int i = 0; status == KW_OK && i < request->rest_count; i++)
        status = add_script(request->rest[i], by_name, err);
    if (status == KW_OK)
        status = take_folder(request, by_name, *result = json_array(), err);
    json_decref(by_name);
    return status;
}
