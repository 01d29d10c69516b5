/* Small additions to Jansson. */
#ifndef KW_CORE_JSON_H
#define KW_CORE_JSON_H

#include "core/text.h"

#include <jansson.h>

/* Appends the one spelling of a value, with keys sorted, that is stored and hashed. */
void kw_json_append(kw_text *text, const json_t *value);

/* Appends a string, number or boolean as a person would type it. */
void kw_json_append_plain(kw_text *text, const json_t *value);

/* Appends an object of such values as name=value,name=value, in the object's order. */
void kw_json_append_pairs(kw_text *text, const json_t *object);

/* A JSON string from any bytes: in text that is not UTF-8, bytes outside ASCII become '?'. */
json_t *kw_json_text(const char *bytes);

/* Whether an array has an element that equals `value`. */
bool kw_json_contains(const json_t *array, const json_t *value);

/* A member of an object; "" or 0 when it is absent. */
const char *kw_json_string(const json_t *object, const char *name);
json_int_t kw_json_integer(const json_t *object, const char *name);
double kw_json_number(const json_t *object, const char *name);
bool kw_json_flag(const json_t *object, const char *name);

#endif
