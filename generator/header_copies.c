/*
 * NVRTC finds a header in memory by the very name in the #include, and such a header has no folder to look in. So each
 * copy goes by its file's real path, and names other headers by theirs. Its names within the include folders only
 * forward to that one, so that #pragma once holds.
 */
#include "generator/header_copies.h"

#include "core/path.h"
#include "generator/directive.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Where the name starts, if `at` is an #include or a __has_include. */
static const char *name_after(const char *at)
{
    static const char probe[] = "__has_include";

    if (*at == '#')
        return kw_directive(at, "include");
    return strncmp(at, probe, strlen(probe)) == 0 ? at + strlen(probe) + strspn(at + strlen(probe), " \t(") : NULL;
}

static bool find_real(const kw_headers *headers, const char *from, const char *name, bool is_quoted,
                      char real[PATH_MAX])
{
    char path[2 * PATH_MAX];

    snprintf(path, sizeof path, "%.*s/%s", (int)(strrchr(from, '/') - from), from, name);
    return (is_quoted && realpath(path, real)) || (kw_headers_find(headers, name, path) && realpath(path, real));
}

static void append_copy(kw_text *copy, const kw_headers *headers, const char *from, const char *text)
{
    char name[PATH_MAX], real[PATH_MAX];

    if (strncmp(text, KW_BYTE_ORDER_MARK, strlen(KW_BYTE_ORDER_MARK)) == 0)
        text += strlen(KW_BYTE_ORDER_MARK);
    for (const char *at = text; (at = strpbrk(at, "#_")); at++) {
        const char *start = name_after(at);
        if (!start || !kw_directive_name(start, name) || !find_real(headers, from, name, *start == '"', real))
            continue;
        kw_text_append(copy, text, (size_t)(start - text));
        kw_text_printf(copy, "\"%s\"", real);
        at = start + strlen(name) + 1;
        text = at + 1;
    }
    kw_text_append(copy, text, strlen(text));
}

/* Neither a path nor a header need be UTF-8. */
static bool put(json_t *copies, const char *name, const kw_text *text)
{
    return !text->failed && json_object_set_new_nocheck(copies, name, json_string_nocheck(kw_text_string(text))) == 0;
}

static bool put_forwards(json_t *copies, const kw_headers *headers, const char *path, const char *real)
{
    char found[PATH_MAX];
    kw_text forward = {0};
    bool has_room = true;

    kw_text_printf(&forward, "#include \"%s\"\n", real);
    for (const char *slash = strchr(path, '/'); has_room && slash; slash = strchr(slash + 1, '/'))
        if (slash[1] != '/' && kw_headers_find(headers, slash + 1, found) && kw_path_is_same_file(found, real))
            has_room = put(copies, slash + 1, &forward);
    kw_text_free(&forward);
    return has_room;
}

static kw_status add_header(const kw_headers *headers, const char *path, json_t *copies, kw_error *err)
{
    kw_text text = {0}, copy = {0};
    char real[PATH_MAX];

    kw_status status = kw_text_read_file(&text, path, KW_MAX_HEADER_BYTES, err);
    if (status == KW_OK && realpath(path, real)) {
        append_copy(&copy, headers, path, kw_text_string(&text));
        if (!put(copies, real, &copy) || !put_forwards(copies, headers, path, real) ||
            !put_forwards(copies, headers, real, real))
            status = kw_fail_memory(err);
    }
    kw_text_free(&text);
    kw_text_free(&copy);
    return status;
}

kw_status kw_header_copies_add(const kw_headers *headers, json_t *copies, kw_error *err)
{
    for (size_t i = 0; i < headers->count; i++)
        KW_TRY(add_header(headers, headers->files[i].path, copies, err));
    return KW_OK;
}
