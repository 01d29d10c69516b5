#include "tests/support/expect.h"

#include "core/json.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char folder[] = "/tmp/kernwright-test-XXXXXX";
static json_t *paths;

void expect_status(kw_status got, kw_status wanted, const char *words, const kw_error *err, const char *file, int line)
{
    if (got == wanted && (got == KW_OK || (err->status == got && strstr(err->message, words))))
        return;
    print_error("expected status %d with \"%s\", got %d: %s\n", wanted, words, got, got == KW_OK ? "" : err->message);
    _fail(file, line);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    json_decref(paths);
}

const char *scratch_path(const char *name)
{
    if (!paths) {
        assert_non_null(mkdtemp(folder));
        paths = json_array();
        atexit(remove_folder);
    }
    json_t *path = json_sprintf("%s/%s", folder, name);
    assert_int_equal(json_array_append_new(paths, path), 0);
    return json_string_value(path);
}

const char *scratch_write(const char *name, const char *text)
{
    const char *path = scratch_path(name);
    FILE *file = fopen(path, "w");

    assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
    return path;
}
