/*
 * A kernel's tuning parameters. A variant is a JSON object with one value for each, by name, in declared order, since
 * it is stored and shown to Lua. Settings are such an object with only some of the values.
 */
#ifndef KW_CORE_SPACE_H
#define KW_CORE_SPACE_H

#include "core/json.h"

#include <stdint.h>

enum {
    KW_MAX_PARAMETERS = 32
};

typedef struct kw_parameter {
    const char *name;
    const json_t *values; /* an array: numbers in ascending order, and anything else as declared */
    int value_count;
    bool is_numeric;
    json_t *default_value;
    bool has_range; /* whole numbers from min to max may be set, though the search tries only `values` */
    int64_t min, max;
    const struct kw_parameter *gate; /* unless NULL, this parameter applies only where that one has `gate_value` */
    json_t *gate_value;
} kw_parameter;

/* It points into itself, so it is never copied. */
typedef struct kw_space {
    const char *kernel; /* for messages */
    int count;
    kw_parameter parameters[KW_MAX_PARAMETERS];
} kw_space;

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define KW_FOR_EACH_PARAMETER(parameter, space)                                                                        \
    for (const kw_parameter *parameter = (space)->parameters; parameter < (space)->parameters + (space)->count;        \
         parameter++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Reads a signature's "parameters". `kernel` and `json` must outlive the space. False if it is malformed. */
bool kw_space_parse(const char *kernel, const json_t *json, kw_space *out);

/* The parameter that a typed name means. */
kw_status kw_space_find(const kw_space *space, const char *name, const kw_parameter **out, kw_error *err);

/* Reads "k=v,k=v", or an object of values, into `settings` in the script's own spelling. None may be set twice. */
kw_status kw_space_parse_settings(const kw_space *space, const char *text, json_t *settings, kw_error *err);
kw_status kw_space_read_settings(const kw_space *space, const json_t *object, json_t *settings, kw_error *err);

/* A whole variant: values from `first` where they are valid, then from `second`, then defaults. Either may be NULL. */
json_t *kw_space_complete(const kw_space *space, const json_t *first, const json_t *second);

static inline json_t *kw_parameter_value(const kw_parameter *parameter, int position)
{
    return json_array_get(parameter->values, (size_t)position);
}

/* The position of a value among the parameter's; for a number between them, the nearest; otherwise -1. */
int kw_parameter_position(const kw_parameter *parameter, const json_t *value);

/* Reads a typed value. */
kw_status kw_parameter_parse_value(const kw_parameter *parameter, const char *text, json_t **out, kw_error *err);

/* NULL when the variant, or the settings, lack the parameter. */
static inline json_t *kw_variant_get(const json_t *variant, const kw_parameter *parameter)
{
    return json_object_get(variant, parameter->name);
}

static inline void kw_variant_set(json_t *variant, const kw_parameter *parameter, json_t *value)
{
    json_object_set(variant, parameter->name, value);
}

/* False for a parameter that belongs to another family than the variant's. */
static inline bool kw_variant_uses(const json_t *variant, const kw_parameter *parameter)
{
    return !parameter->gate || json_equal(kw_variant_get(variant, parameter->gate), parameter->gate_value);
}

#endif
