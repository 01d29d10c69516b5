/*
 * A kernel's tuning parameters. A variant is a JSON object with one value for each, by name, in declared order.
 * A space is the JSON array that the vocabulary describes: {name, values, default, range, only} for each parameter.
 */
#ifndef KW_GENERATOR_SPACE_H
#define KW_GENERATOR_SPACE_H

#include "core/json.h"

enum {
    KW_MAX_PARAMETERS = 32
};

static inline const char *kw_space_name(const json_t *space, size_t parameter)
{
    return kw_json_string(json_array_get(space, parameter), "name");
}

/* Numbers are in ascending order; anything else is as declared. */
static inline const json_t *kw_space_values(const json_t *space, size_t parameter)
{
    return json_object_get(json_array_get(space, parameter), "values");
}

/* The position of a value among a parameter's; for a number between them, the nearest; otherwise -1. */
int kw_space_position(const json_t *space, size_t parameter, const json_t *value);

/* The parameter that decides whether this one applies, and the position of the value it must have; or -1. */
int kw_space_condition(const json_t *space, size_t parameter, int *position);

/* The parameter that a typed name means. `owner` names the kernel in messages. */
kw_status kw_space_find(const json_t *space, const char *owner, const char *name, size_t *out, kw_error *err);

/* Reads a typed value. */
kw_status kw_space_parse_value(const json_t *space, size_t parameter, const char *text, json_t **out, kw_error *err);

/* Reads "k=v,k=v", or an object of values, into `settings` in the script's own spelling. None may be set twice. */
kw_status kw_space_parse_settings(const json_t *space, const char *owner, const char *text, json_t *settings,
                                  kw_error *err);
kw_status kw_space_read_settings(const json_t *space, const char *owner, const json_t *object, json_t *settings,
                                 kw_error *err);

/* A whole variant: values from `first` where they are valid, then from `second`, then defaults. Either may be NULL. */
json_t *kw_space_complete(const json_t *space, const json_t *first, const json_t *second);

#endif
