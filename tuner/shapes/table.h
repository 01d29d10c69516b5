/* A table of shapes, with a column for each dimension. docs/deployment.md gives the rules. */
#ifndef KW_TUNER_SHAPES_TABLE_H
#define KW_TUNER_SHAPES_TABLE_H

#include "tuner/shapes/list.h"

/* Adds each row to `list`, and the text of each warning to the array `warnings`, after a failure too. */
kw_status kw_shape_table_read(const char *path, kw_shape_list *list, json_t *warnings, kw_error *err);

#endif
