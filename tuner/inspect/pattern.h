/* The access pattern of an index tensor. A row is the last axis, and a negative entry is padding. */
#ifndef KW_TUNER_INSPECT_PATTERN_H
#define KW_TUNER_INSPECT_PATTERN_H

#include "core/text.h"
#include "tuner/formats/array.h"

#include <jansson.h>

enum {
    KW_PATTERN_PAGE_SIZE = 64 /* where none is given */
};

/* The caller owns *out, which is NULL on failure. docs/inspect.md defines its fields. */
kw_status kw_pattern_describe(const kw_array *indices, int64_t page_size, json_t **out, kw_error *err);

/* Appends the report for people. `pattern` comes from kw_pattern_describe. */
void kw_pattern_format(const json_t *pattern, kw_text *out);

#endif
