#include "cache/functions.h"

#include "cache/cubins.h"
#include "cache/keys.h"
#include "core/machine_code.h"
#include "core/names.h"

#include <stdio.h>
#include <string.h>

static const char *text_of(sqlite3_value *value)
{
    const char *text = (const char *)sqlite3_value_text(value);
    return text ? text : "";
}

static void seal(sqlite3_context *context, int count, sqlite3_value **args)
{
    kw_hash sum = {0};

    for (int i = 0; i < count; i++)
        kw_hash_add_string(&sum, text_of(args[i]));
    sqlite3_result_text(context, sum.hex, -1, SQLITE_TRANSIENT);
}

static void code_hash(sqlite3_context *context, int count, sqlite3_value **args)
{
    json_t *plan = json_loads(text_of(args[1]), 0, NULL);
    const void *code = sqlite3_value_blob(args[count - 1]);
    size_t size = code ? (size_t)sqlite3_value_bytes(args[count - 1]) : 0;

    kw_hash hash = kw_machine_code_hash(text_of(args[0]), plan, code, size);
    sqlite3_result_text(context, hash.hex, -1, SQLITE_TRANSIENT);
    json_decref(plan);
}

static void cubin_is_whole(sqlite3_context *context, int count, sqlite3_value **args)
{
    const void *code = sqlite3_value_blob(args[3]);
    kw_hash sum = kw_cubins_checksum(text_of(args[0]), text_of(args[1]), text_of(args[2]), code,
                                     code ? (size_t)sqlite3_value_bytes(args[3]) : 0);

    sqlite3_result_int(context, strcmp(sum.hex, text_of(args[count - 1])) == 0);
}

static void signature_is_whole(sqlite3_context *context, int count, sqlite3_value **args)
{
    json_t *signature = json_loads(text_of(args[count - 1]), 0, NULL);

    sqlite3_result_int(context, signature && kw_keys_unseal(text_of(args[0]), text_of(args[1]), signature));
    json_decref(signature);
}

/* A series is its key without some of the pairs. */
static void key_is_in_series(sqlite3_context *context, int count, sqlite3_value **args)
{
    const char *key = text_of(args[0]), *series = text_of(args[count - 1]);

    while (*key && *series) {
        size_t length = strcspn(key, ",");
        if (length == strcspn(series, ",") && strncmp(key, series, length) == 0)
            series += length + (series[length] == ',');
        key += length + (key[length] == ',');
    }
    sqlite3_result_int(context, *series == '\0');
}

static int compare_by_number(void *user, int a_size, const void *a, int b_size, const void *b)
{
    char first[KW_MAX_TYPED_BYTES], second[KW_MAX_TYPED_BYTES];

    (void)user;
    snprintf(first, sizeof first, "%.*s", a_size, (const char *)a);
    snprintf(second, sizeof second, "%.*s", b_size, (const char *)b);
    return strverscmp(first, second);
}

kw_status kw_functions_define(sqlite3 *db, kw_error *err)
{
    static const struct {
        const char *name;
        int count; /* -1 for any */
        void (*function)(sqlite3_context *, int, sqlite3_value **);
    } functions[] = {
        {"seal", -1, seal},
        {"code_hash", 3, code_hash},
        {"cubin_is_whole", 5, cubin_is_whole},
        {"signature_is_whole", 3, signature_is_whole},
        {"key_is_in_series", 2, key_is_in_series},
    };
    int code = sqlite3_create_collation(db, "by_number", SQLITE_UTF8, NULL, compare_by_number);

    for (size_t i = 0; code == SQLITE_OK && i < KW_COUNT(functions); i++)
        code = sqlite3_create_function(db, functions[i].name, functions[i].count, SQLITE_UTF8 | SQLITE_DETERMINISTIC,
                                       NULL, functions[i].function, NULL, NULL);
    return code == SQLITE_OK ? KW_OK : kw_sql_fail(db, err);
}
