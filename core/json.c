#include "core/json.h"

#include <stdlib.h>
#include <string.h>

static int append_bytes(const char *bytes, size_t size, void *text)
{
    kw_text_append(text, bytes, size);
    return 0;
}

void kw_json_append(kw_text *text, const json_t *value)
{
    if (json_dump_callback(value, append_bytes, text, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY) != 0)
        text->failed = true;
}

/* Jansson writes a point in every locale. Its ".0" is dropped, as a person would. */
static void append_real(kw_text *text, const json_t *value)
{
    char digits[40];
    size_t size = json_dumpb(value, digits, sizeof digits, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));

    kw_text_append(text, digits, size > 2 && memcmp(digits + size - 2, ".0", 2) == 0 ? size - 2 : size);
}

void kw_json_append_plain(kw_text *text, const json_t *value)
{
    if (json_is_string(value))
        kw_text_printf(text, "%s", json_string_value(value));
    else if (json_is_real(value))
        append_real(text, value);
    else
        kw_json_append(text, value);
}

void kw_json_append_pairs(kw_text *text, const json_t *object)
{
    const char *name, *separator = "";
    json_t *value;

    json_object_foreach ((json_t *)object, name, value) {
        kw_text_printf(text, "%s%s=", separator, name);
        kw_json_append_plain(text, value);
        separator = ",";
    }
}

json_t *kw_json_text(const char *bytes)
{
    json_t *string = json_string(bytes);
    char *ascii = string ? NULL : strdup(bytes);

    if (ascii) {
        for (char *at = ascii; *at; at++)
            if (*at & 0x80)
                *at = '?';
        string = json_string(ascii);
        free(ascii);
    }
    return string;
}

const char *kw_json_string(const json_t *object, const char *name)
{
    const char *string = json_string_value(json_object_get(object, name));
    return string ? string : "";
}

json_int_t kw_json_integer(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

double kw_json_number(const json_t *object, const char *name)
{
    return json_number_value(json_object_get(object, name));
}

bool kw_json_flag(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    return json_is_true(value);
}

bool kw_json_contains(const json_t *array, const json_t *value)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_equal(json_array_get(array, i), value))
            return true;
    return false;
}
