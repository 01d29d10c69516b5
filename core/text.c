#include "core/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *kw_text_grow(kw_text *text, size_t size)
{
    if (text->failed || size > SIZE_MAX / 4 - text->size) {
        text->failed = true;
        return NULL;
    }
    size_t needed = text->size + size + 1;
    if (needed > text->capacity || !text->data) {
        size_t capacity = needed > 2 * text->capacity ? needed + 63 : 2 * text->capacity;
        char *data = realloc(text->data, capacity);
        if (!data) {
            text->failed = true;
            return NULL;
        }
        text->data = data;
        text->capacity = capacity;
    }
    text->size += size;
    text->data[text->size] = '\0';
    return text->data + text->size - size;
}

void kw_text_append(kw_text *text, const void *bytes, size_t size)
{
    char *room = kw_text_grow(text, size);
    if (room && size > 0)
        memcpy(room, bytes, size);
}

void kw_text_printf(kw_text *text, const char *format, ...)
{
    va_list args, again;

    va_start(args, format);
    va_copy(again, args);
    int length = vsnprintf(NULL, 0, format, args);
    char *room = length < 0 ? NULL : kw_text_grow(text, (size_t)length);
    if (room)
        vsnprintf(room, (size_t)length + 1, format, again);
    else
        text->failed = true;
    va_end(again);
    va_end(args);
}

const char *kw_text_string(const kw_text *text)
{
    return text->data ? text->data : "";
}

kw_status kw_text_status(const kw_text *text, kw_error *err)
{
    return text->failed ? kw_fail_memory(err) : KW_OK;
}

void kw_text_free(kw_text *text)
{
    free(text->data);
    *text = (kw_text){0};
}

kw_status kw_text_read_file(kw_text *text, const char *path, size_t max_bytes, kw_error *err)
{
    FILE *file = fopen(path, "rbe");
    if (!file) {
        kw_status why = errno == ENOENT || errno == ENOTDIR ? KW_ERROR_NOT_FOUND : KW_ERROR_INPUT;
        return kw_fail(err, why, "cannot read %s: %s", path, strerror(errno));
    }

    char block[16384];
    size_t total = 0;
    while (total <= max_bytes && !feof(file) && !ferror(file)) {
        size_t got = fread(block, 1, sizeof block, file);
        kw_text_append(text, block, got);
        total += got;
    }
    kw_status status = kw_text_status(text, err);
    if (ferror(file))
        status = kw_fail(err, KW_ERROR_INPUT, "cannot read %s: %s", path, strerror(errno));
    else if (total > max_bytes)
        status = kw_fail(err, KW_ERROR_INPUT, "%s is larger than the limit of %zu bytes", path, max_bytes);
    fclose(file);
    return status;
}
