/* cmocka, with checks on a kw_status and scratch files. Both checks read a kw_error named `err`. */
#ifndef KW_TESTS_EXPECT_H
#define KW_TESTS_EXPECT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "core/error.h"

#define expect_ok(call) expect_status((call), KW_OK, "", &err, __FILE__, __LINE__)
#define expect_error(call, status, words) expect_status((call), status, words, &err, __FILE__, __LINE__)

void expect_status(kw_status got, kw_status wanted, const char *words, const kw_error *err, const char *file, int line);

/* A path in a folder that is removed when the program ends. The text lasts as long. */
const char *scratch_path(const char *name);
const char *scratch_write(const char *name, const char *text);

#endif
