/* Writes .npy and safetensors files for the tests of their readers. */
#ifndef KW_TESTS_UNIT_ARRAY_FILES_H
#define KW_TESTS_UNIT_ARRAY_FILES_H

#include "core/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

typedef struct scratch_file {
    char path[512];
    int descriptor;
} scratch_file;

static inline scratch_file scratch_open(const char *suffix)
{
    const char *directory = getenv("TMPDIR");
    scratch_file file;

    snprintf(file.path, sizeof file.path, "%s/kw-array-XXXXXX%s", directory && *directory ? directory : "/tmp", suffix);
    file.descriptor = mkstemps(file.path, (int)strlen(suffix));
    assert_true(file.descriptor >= 0);
    return file;
}

static inline void scratch_write(const scratch_file *file, const void *bytes, size_t size)
{
    assert_int_equal(pwrite(file->descriptor, bytes, size, 0), size);
    assert_int_equal(ftruncate(file->descriptor, (off_t)size), 0);
}

static inline void scratch_close(const scratch_file *file)
{
    close(file->descriptor);
    remove(file->path);
}

static inline void append_integer(kw_text *bytes, uint64_t bits, int size, bool big_endian)
{
    for (int i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)(bits >> 8 * (big_endian ? size - 1 - i : i));
        kw_text_append(bytes, &byte, 1);
    }
}

static inline void append_npy_header(kw_text *bytes, int version, const char *header)
{
    kw_text_printf(bytes, "\x93NUMPY");
    append_integer(bytes, (uint64_t)version, 2, false);
    append_integer(bytes, strlen(header) + 1, version == 1 ? 2 : 4, false);
    kw_text_printf(bytes, "%s\n", header);
}

static inline void append_safetensors_header(kw_text *bytes, const char *header)
{
    append_integer(bytes, strlen(header), 8, false);
    kw_text_printf(bytes, "%s", header);
}

/* Every refusal starts with the file's name, and goes on in printable ASCII. */
static inline void assert_refusal(kw_status status, const kw_error *err, const char *path)
{
    assert_int_equal(status, KW_ERROR_INPUT);
    assert_int_equal(err->status, KW_ERROR_INPUT);
    assert_memory_equal(err->message, path, strlen(path));
    for (const char *at = err->message + strlen(path); *at; at++)
        assert_in_range(*at, ' ', '~');
}

#endif
