/* A growing run of bytes, for text and for binary data alike. */
#ifndef KW_CORE_TEXT_H
#define KW_CORE_TEXT_H

#include "core/error.h"

#include <stdbool.h>
#include <stddef.h>

/* Starts as {0}. Once memory runs out `failed` stays set, so one check after the last append is enough. */
typedef struct kw_text {
    char *data; /* NULL, or followed by a zero byte */
    size_t size;
    size_t capacity;
    bool failed;
} kw_text;

/* Adds `size` unwritten bytes and returns them, or NULL. */
char *kw_text_grow(kw_text *text, size_t size);
void kw_text_append(kw_text *text, const void *bytes, size_t size);
void kw_text_printf(kw_text *text, const char *format, ...) KW_PRINTF(2, 3);
/* Never NULL. */
const char *kw_text_string(const kw_text *text);
kw_status kw_text_status(const kw_text *text, kw_error *err);
void kw_text_free(kw_text *text);

/* Appends a whole file. One longer than max_bytes is refused with KW_ERROR_INPUT; a missing one is NOT_FOUND. */
kw_status kw_text_read_file(kw_text *text, const char *path, size_t max_bytes, kw_error *err);

#endif
