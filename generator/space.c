#include "generator/space.h"

#include "core/names.h"

#include <math.h>
#include <strings.h>

int kw_space_position(const json_t *space, size_t parameter, const json_t *value)
{
    const json_t *candidate;
    double best = INFINITY;
    int position = -1;
    size_t i;

    json_array_foreach (kw_space_values(space, parameter), i, candidate) {
        double distance = json_equal(candidate, value) ? 0 : INFINITY;
        if (json_is_number(candidate) && json_is_number(value))
            distance = fabs(json_number_value(candidate) - json_number_value(value));
        if (distance < best) {
            best = distance;
            position = (int)i;
        }
    }
    return position;
}

int kw_space_condition(const json_t *space, size_t parameter, int *position)
{
    const json_t *only = json_object_get(json_array_get(space, parameter), "only");
    size_t other;

    *position = 0;
    if (!only || kw_space_find(space, "", kw_json_string(only, "name"), &other, NULL) != KW_OK)
        return -1;
    *position = kw_space_position(space, other, json_object_get(only, "value"));
    return (int)other;
}

static bool in_range(const json_t *space, size_t parameter, int64_t value)
{
    const json_t *range = json_object_get(json_array_get(space, parameter), "range");
    return range && value >= json_integer_value(json_array_get(range, 0)) &&
           value <= json_integer_value(json_array_get(range, 1));
}

static bool is_valid(const json_t *space, size_t parameter, const json_t *value)
{
    int position = kw_space_position(space, parameter, value);
    return (position >= 0 && json_equal(json_array_get(kw_space_values(space, parameter), position), value)) ||
           (json_is_integer(value) && in_range(space, parameter, json_integer_value(value)));
}

kw_status kw_space_find(const json_t *space, const char *owner, const char *name, size_t *out, kw_error *err)
{
    const char *names[KW_MAX_PARAMETERS] = {0};
    int count = (int)json_array_size(space);

    for (int i = 0; i < count; i++)
        names[i] = kw_space_name(space, i);
    int position = kw_names_find(name, names, count);
    *out = position < 0 ? 0 : (size_t)position;
    return position < 0 ? kw_names_unknown(owner, "parameter", name, names, count, err) : KW_OK;
}

kw_status kw_space_parse_value(const json_t *space, size_t parameter, const char *text, json_t **out, kw_error *err)
{
    const json_t *range = json_object_get(json_array_get(space, parameter), "range");
    const char *name = kw_space_name(space, parameter);
    kw_text allowed = {0};
    json_t *value;
    int64_t number;
    size_t i;

    *out = NULL;
    json_array_foreach (kw_space_values(space, parameter), i, value) {
        kw_text_printf(&allowed, "%s", i ? ", " : "");
        size_t start = allowed.size;
        kw_json_append_plain(&allowed, value);
        if (!*out && !allowed.failed && strcasecmp(text, allowed.data + start) == 0)
            *out = json_incref(value);
    }
    if (!*out && kw_integer_parse(text, &number) && in_range(space, parameter, number))
        *out = json_integer(number);
    if (!*out && range)
        kw_error_set(err, KW_ERROR_INPUT, "%s=%.64s is not allowed: %s is from %lld to %lld", name, text, name,
                     json_integer_value(json_array_get(range, 0)), json_integer_value(json_array_get(range, 1)));
    else if (!*out)
        kw_error_set(err, KW_ERROR_INPUT, "%s=%.64s is not allowed: %s is one of %s", name, text, name,
                     kw_text_string(&allowed));
    kw_text_free(&allowed);
    return *out ? KW_OK : KW_ERROR_INPUT;
}

static kw_status add_setting(const json_t *space, const char *owner, const char *name, const char *text,
                             json_t *settings, kw_error *err)
{
    size_t parameter;
    json_t *value;

    KW_TRY(kw_space_find(space, owner, name, &parameter, err));
    name = kw_space_name(space, parameter);
    if (json_object_get(settings, name))
        return kw_fail(err, KW_ERROR_INPUT, "\"%s\" is given twice in the parameters", name);
    KW_TRY(kw_space_parse_value(space, parameter, text, &value, err));
    return json_object_set_new(settings, name, value) == 0 ? KW_OK : kw_fail_memory(err);
}

kw_status kw_space_parse_settings(const json_t *space, const char *owner, const char *text, json_t *settings,
                                  kw_error *err)
{
    kw_pairs pairs;

    KW_TRY(kw_pairs_parse(text, "parameters", &pairs, err));
    for (int i = 0; i < pairs.count; i++)
        KW_TRY(add_setting(space, owner, pairs.names[i], pairs.values[i], settings, err));
    return KW_OK;
}

kw_status kw_space_read_settings(const json_t *space, const char *owner, const json_t *object, json_t *settings,
                                 kw_error *err)
{
    const char *name;
    json_t *value;

    json_object_foreach ((json_t *)object, name, value) {
        kw_text text = {0};
        kw_json_append_plain(&text, value);
        kw_status status = add_setting(space, owner, name, kw_text_string(&text), settings, err);
        kw_text_free(&text);
        KW_TRY(status);
    }
    return KW_OK;
}

json_t *kw_space_complete(const json_t *space, const json_t *first, const json_t *second)
{
    json_t *variant = json_object();

    for (size_t i = 0; i < json_array_size(space); i++) {
        const char *name = kw_space_name(space, i);
        json_t *value = json_object_get(first, name);
        if (!is_valid(space, i, value))
            value = json_object_get(second, name);
        if (!is_valid(space, i, value))
            value = json_object_get(json_array_get(space, i), "default");
        json_object_set(variant, name, value);
    }
    return variant;
}
