#include "generator/sources.h"

#include "core/names.h"
#include "core/path.h"
#include "generator/directive.h"
#include "generator/embedded.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool included_name(const char *line, char name[PATH_MAX])
{
    const char *rest = kw_directive(line, "include");
    return rest && *rest == '"' && kw_directive_name(rest, name);
}

static size_t folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) + 1 : 0;
}

/* The name of a file beside `from`, without "." and ".." where they can be resolved, so that a file has one name. */
static void name_beside(const kw_source *from, const char *name, char out[2 * PATH_MAX])
{
    size_t size = *name == '/' ? 0 : folder_length(from->name);

    memcpy(out, from->name, size);
    while (*name) {
        size_t length = strcspn(name, "/");
        length += name[length] == '/';
        bool can_climb = size > 1 && !(size >= 3 && memcmp(out + size - 3, "../", 3) == 0);
        if (strncmp(name, "../", 3) == 0 && can_climb) {
            for (size--; size > 0 && out[size - 1] != '/';)
                size--;
        } else if (strncmp(name, "./", 2) != 0) {
            memcpy(out + size, name, length);
            size += length;
        }
        name += length;
    }
    out[size] = '\0';
}

static const kw_source *find(const kw_sources *sources, const char *name, bool built_in)
{
    for (int i = 1; i < sources->count; i++)
        if (sources->files[i].built_in == built_in && strcmp(sources->files[i].name, name) == 0)
            return &sources->files[i];
    return NULL;
}

/* Drops a byte-order mark and the CR of each CRLF, so that how a file was saved changes nothing. */
static kw_status tidy(kw_source *file, kw_error *err)
{
    char *text = kw_text_grow(&file->text, 0) ? file->text.data : NULL;
    size_t size = 0;

    if (!text)
        return kw_fail_memory(err);
    if (strlen(text) != file->text.size)
        return kw_fail(err, KW_ERROR_SCRIPT, "%s is not text; save it as UTF-8", file->name);
    for (const char *at = text + (strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0); *at; at++)
        if (at[0] != '\r' || at[1] != '\n')
            text[size++] = *at;
    text[file->text.size = size] = '\0';
    return KW_OK;
}

/* Takes over `text`. */
static kw_status keep(kw_sources *sources, const char *name, bool built_in, kw_text *text, kw_error *err)
{
    if (sources->count == KW_MAX_SOURCES || strlen(name) >= PATH_MAX) {
        kw_text_free(text);
        return kw_fail(err, KW_ERROR_SCRIPT, "%.200s: a kernel may have at most %d files, with names under %d bytes",
                       name, KW_MAX_SOURCES, PATH_MAX);
    }
    kw_source *file = &sources->files[sources->count++];
    *file = (kw_source){strdup(name), built_in, *text};
    return file->name ? tidy(file, err) : kw_fail_memory(err);
}

static kw_status add(kw_sources *sources, const kw_source *from, const char *name, const kw_source **out,
                     kw_error *err);

static kw_status add_headers(kw_sources *sources, const kw_source *file, kw_error *err)
{
    char name[PATH_MAX];
    const kw_source *header;
    int number = 1;

    for (const char *line = file->text.data; *line; line += *line == '\n', number++) {
        kw_status status = included_name(line, name) ? add(sources, file, name, &header, err) : KW_OK;
        if (status == KW_ERROR_INPUT) /* it is there, but cannot be read */
            return kw_fail(err, KW_ERROR_SCRIPT, "%s:%d: %s", file->name, number, err->message);
        if (status != KW_OK && status != KW_ERROR_NOT_FOUND)
            return status;
        line += strcspn(line, "\n");
    }
    return KW_OK;
}

static kw_status add_exactly(kw_sources *sources, const char *name, bool built_in, const kw_source **out, kw_error *err)
{
    kw_text text = {0}, path = {0};
    kw_status status = KW_ERROR_NOT_FOUND;

    if ((*out = find(sources, name, built_in)))
        return KW_OK;
    const kw_embedded *embedded = built_in ? kw_embedded_find("templates/", name, "") : NULL;
    if (embedded) {
        kw_text_append(&text, embedded->text, embedded->size);
        status = KW_OK;
    } else if (!built_in) {
        kw_text_printf(&path, "%s%s", *name == '/' ? "" : sources->folder, name);
        status = kw_text_read_file(&text, kw_text_string(&path), KW_MAX_SOURCE_BYTES, err);
        kw_text_free(&path);
    }
    if (status != KW_OK) {
        kw_text_free(&text);
        return status;
    }
    KW_TRY(keep(sources, name, built_in, &text, err));
    *out = &sources->files[sources->count - 1];
    return add_headers(sources, *out, err);
}

/*
 * Whether a header is in an include folder, and its name there. Other headers there may include it too, and only the
 * compiler could then keep to its #pragma once.
 */
static bool is_left_to_compiler(const kw_sources *sources, const char *beside, const char *name, char there[PATH_MAX])
{
    char path[3 * PATH_MAX];

    snprintf(path, sizeof path, "%s%s", *beside == '/' ? "" : sources->folder, beside);
    if (access(path, F_OK) == 0)
        return kw_headers_name(sources->headers, path, there);
    snprintf(there, PATH_MAX, "%s", name);
    return kw_headers_find(sources->headers, name, path);
}

/* A file is looked for beside the one that names it, in the include folders, and then among the built-in templates. */
static kw_status add(kw_sources *sources, const kw_source *from, const char *name, const kw_source **out, kw_error *err)
{
    char beside[2 * PATH_MAX], there[PATH_MAX];

    name_beside(from, name, beside);
    if (from != sources->files && !from->built_in && is_left_to_compiler(sources, beside, name, there)) {
        kw_text forward = {0};
        if (find(sources, beside, false) || (strcmp(name, there) == 0 && !kw_embedded_find("templates/", name, "")))
            return KW_OK;
        kw_text_printf(&forward, "#include <%s>\n", there);
        return keep(sources, beside, false, &forward, err);
    }
    kw_status status = add_exactly(sources, beside, from->built_in, out, err);
    return status == KW_ERROR_NOT_FOUND ? add_exactly(sources, name, true, out, err) : status;
}

const kw_source *kw_sources_included(const kw_sources *sources, const kw_source *from, const char *line)
{
    char name[PATH_MAX], beside[2 * PATH_MAX];

    if (!included_name(line, name))
        return NULL;
    name_beside(from, name, beside);
    const kw_source *header = find(sources, beside, from->built_in);
    return header ? header : find(sources, name, true);
}

kw_status kw_sources_add_template(kw_sources *sources, const char *name, const char *place, const kw_source **out,
                                  kw_error *err)
{
    kw_error why; /* a search fails on its way to success, and `err` is left alone on success */
    kw_status status = strlen(name) < PATH_MAX ? add(sources, sources->files, name, out, &why) : KW_ERROR_NOT_FOUND;

    if (status == KW_ERROR_NOT_FOUND)
        return kw_fail(err, KW_ERROR_SCRIPT, "%s: there is no template \"%.200s\" beside the script", place, name);
    if (status == KW_ERROR_INPUT)
        return kw_fail(err, KW_ERROR_SCRIPT, "%s: %s", place, why.message);
    return status == KW_OK ? KW_OK : kw_fail(err, status, "%s", why.message);
}

bool kw_sources_is_lua(const kw_sources *sources, const kw_source *file)
{
    return file == sources->files || kw_path_has_suffix(file->name, ".lua");
}

kw_status kw_sources_follow_headers(kw_sources *sources, kw_error *err)
{
    bool is_written_by_lua = false;
    kw_text all = {0};

    if (!sources->headers)
        return KW_OK;
    for (const kw_source *file = sources->files; file < sources->files + sources->count; file++) {
        if (kw_sources_is_lua(sources, file))
            is_written_by_lua = is_written_by_lua || strstr(file->text.data, "#include");
        else
            kw_text_printf(&all, "%s\n", file->text.data);
    }
    kw_status status = kw_text_status(&all, err);
    if (status == KW_OK)
        status = kw_headers_follow(sources->headers, all.data, is_written_by_lua, err);
    kw_text_free(&all);
    return status;
}

kw_status kw_sources_add_module(kw_sources *sources, const char *name, const kw_source **out, kw_error *err)
{
    kw_text text = {0}, path = {0};
    kw_status status = KW_OK;

    const kw_embedded *embedded = sources->folder ? NULL : kw_embedded_find("scripts/kernels/", name, "");
    if (embedded) {
        kw_text_append(&text, embedded->text, embedded->size);
    } else if (sources->folder) {
        kw_text_printf(&path, "%s%s", *name == '/' ? "" : sources->folder, name);
        status = kw_text_read_file(&text, kw_text_string(&path), KW_MAX_SOURCE_BYTES, err);
        kw_text_free(&path);
    } else {
        status = kw_fail(err, KW_ERROR_SCRIPT, "there is no built-in module \"%.200s\"", name);
    }
    if (status != KW_OK) {
        kw_text_free(&text);
        return status;
    }
    KW_TRY(keep(sources, name, !sources->folder, &text, err));
    *out = &sources->files[sources->count - 1];
    return KW_OK;
}

bool kw_sources_is_path(const char *kernel)
{
    return strpbrk(kernel, "/.") != NULL;
}

kw_status kw_sources_open(const char *kernel, kw_sources *out, kw_error *err)
{
    kw_text text = {0};

    *out = (kw_sources){0};
    if (!kw_sources_is_path(kernel)) {
        const kw_embedded *script = kw_embedded_find("scripts/kernels/", kernel, ".lua");
        if (!script) {
            kw_built_in known;
            kw_embedded_list("scripts/kernels/", &known);
            return kw_names_unknown("Kernwright", "built-in kernel", kernel, known.names, known.count, err);
        }
        kw_text_append(&text, script->text, script->size);
        return keep(out, script->path + folder_length(script->path), true, &text, err);
    }
    if (!(out->folder = strndup(kernel, folder_length(kernel))))
        return kw_fail_memory(err);
    kw_error why;
    if (kw_text_read_file(&text, kernel, KW_MAX_SOURCE_BYTES, &why) != KW_OK) {
        kw_text_free(&text);
        return kw_fail(err, KW_ERROR_INPUT, "%s", why.message);
    }
    return keep(out, kernel + folder_length(kernel), false, &text, err);
}

void kw_sources_free(kw_sources *sources)
{
    for (int i = 0; i < sources->count; i++) {
        free(sources->files[i].name);
        kw_text_free(&sources->files[i].text);
    }
    kw_headers_release(sources->headers);
    free(sources->folder);
    *sources = (kw_sources){0};
}

kw_hash kw_sources_hash(const kw_sources *sources)
{
    kw_hash hash = {0};

    for (int i = 0; i < sources->count; i++)
        kw_hash_add(&hash, sources->files[i].text.data, sources->files[i].text.size);
    if (sources->headers)
        kw_hash_add_string(&hash, sources->headers->hash.hex);
    return hash;
}
