#include "core/space.h"

#include "core/names.h"

#include <inttypes.h>
#include <math.h>
#include <strings.h>

/* A gate is among the parameters so far. Only a script's space is searched, so a stored one needs no more than names.
 */
static bool parse_parameter(const kw_space *space, const json_t *json, kw_parameter *out)
{
    const json_t *values = json_object_get(json, "values");
    const json_t *range = json_object_get(json, "range");
    const json_t *only = json_object_get(json, "only");
    const json_t *first = json_array_get(values, 0);

    *out = (kw_parameter){
        .name = kw_json_string(json, "name"),
        .values = values,
        .value_count = (int)json_array_size(values),
        .is_numeric = json_is_number(first),
        .default_value = json_object_get(json, "default"),
        .has_range = range != NULL,
        .min = json_integer_value(json_array_get(range, 0)),
        .max = json_integer_value(json_array_get(range, 1)),
        .gate_value = json_object_get(only, "value"),
    };
    if (only && kw_space_find(space, kw_json_string(only, "name"), &out->gate, NULL) != KW_OK)
        return false;
    return *out->name;
}

bool kw_space_parse(const char *kernel, const json_t *json, kw_space *out)
{
    *out = (kw_space){.kernel = kernel};
    if (json_array_size(json) > KW_MAX_PARAMETERS)
        return false;
    for (; out->count < (int)json_array_size(json); out->count++)
        if (!parse_parameter(out, json_array_get(json, (size_t)out->count), &out->parameters[out->count]))
            return false;
    return true;
}

kw_status kw_space_find(const kw_space *space, const char *name, const kw_parameter **out, kw_error *err)
{
    const char *names[KW_MAX_PARAMETERS] = {0};

    for (int i = 0; i < space->count; i++)
        names[i] = space->parameters[i].name;
    int position = kw_names_find(name, names, space->count);
    if (position < 0) {
        kw_names_unknown(space->kernel, "parameter", name, names, space->count, err);
        return KW_ERROR_INPUT;
    }
    *out = &space->parameters[position];
    return KW_OK;
}

int kw_parameter_position(const kw_parameter *parameter, const json_t *value)
{
    double best = INFINITY;
    int position = -1;

    for (int i = 0; i < parameter->value_count; i++) {
        const json_t *candidate = kw_parameter_value(parameter, i);
        double distance = json_equal(candidate, value) ? 0 : INFINITY;
        if (parameter->is_numeric && json_is_number(value))
            distance = fabs(json_number_value(candidate) - json_number_value(value));
        if (distance < best) {
            best = distance;
            position = i;
        }
    }
    return position;
}

static bool in_range(const kw_parameter *parameter, int64_t value)
{
    return parameter->has_range && value >= parameter->min && value <= parameter->max;
}

static bool is_valid(const kw_parameter *parameter, const json_t *value)
{
    int position = kw_parameter_position(parameter, value);
    return (position >= 0 && json_equal(kw_parameter_value(parameter, position), value)) ||
           (json_is_integer(value) && in_range(parameter, json_integer_value(value)));
}

kw_status kw_parameter_parse_value(const kw_parameter *parameter, const char *text, json_t **out, kw_error *err)
{
    const char *name = parameter->name;
    kw_text allowed = {0};
    int64_t number;

    *out = NULL;
    for (int i = 0; i < parameter->value_count; i++) {
        json_t *value = kw_parameter_value(parameter, i);
        kw_text_printf(&allowed, "%s", i ? ", " : "");
        size_t start = allowed.size;
        kw_json_append_plain(&allowed, value);
        if (!*out && !allowed.failed && strcasecmp(text, allowed.data + start) == 0)
            *out = json_incref(value);
    }
    if (!*out && kw_integer_parse(text, &number) && in_range(parameter, number))
        *out = json_integer(number);
    if (!*out && parameter->has_range)
        kw_error_set(err, KW_ERROR_INPUT, "%s=%.64s is not allowed: %s is from %" PRId64 " to %" PRId64, name, text,
                     name, parameter->min, parameter->max);
    else if (!*out)
        kw_error_set(err, KW_ERROR_INPUT, "%s=%.64s is not allowed: %s is one of %s", name, text, name,
                     kw_text_string(&allowed));
    kw_text_free(&allowed);
    return *out ? KW_OK : KW_ERROR_INPUT;
}

static kw_status add_setting(const kw_space *space, const char *name, const char *text, json_t *settings, kw_error *err)
{
    const kw_parameter *parameter;
    json_t *value;

    KW_TRY(kw_space_find(space, name, &parameter, err));
    if (kw_variant_get(settings, parameter))
        return kw_fail(err, KW_ERROR_INPUT, "\"%s\" is given twice in the parameters", parameter->name);
    KW_TRY(kw_parameter_parse_value(parameter, text, &value, err));
    return json_object_set_new(settings, parameter->name, value) == 0 ? KW_OK : kw_fail_memory(err);
}

kw_status kw_space_parse_settings(const kw_space *space, const char *text, json_t *settings, kw_error *err)
{
    kw_pairs pairs;

    KW_TRY(kw_pairs_parse(text, "parameters", &pairs, err));
    for (int i = 0; i < pairs.count; i++)
        KW_TRY(add_setting(space, pairs.names[i], pairs.values[i], settings, err));
    return KW_OK;
}

kw_status kw_space_read_settings(const kw_space *space, const json_t *object, json_t *settings, kw_error *err)
{
    const char *name;
    json_t *value;

    json_object_foreach ((json_t *)object, name, value) {
        kw_text text = {0};
        kw_json_append_plain(&text, value);
        kw_status status = add_setting(space, name, kw_text_string(&text), settings, err);
        kw_text_free(&text);
        KW_TRY(status);
    }
    return KW_OK;
}

json_t *kw_space_complete(const kw_space *space, const json_t *first, const json_t *second)
{
    json_t *variant = json_object();

    KW_FOR_EACH_PARAMETER (parameter, space) {
        json_t *value = kw_variant_get(first, parameter);
        if (!is_valid(parameter, value))
            value = kw_variant_get(second, parameter);
        if (!is_valid(parameter, value))
            value = parameter->default_value;
        kw_variant_set(variant, parameter, value);
    }
    return variant;
}
