/* Aligned columns of text. */
#ifndef KW_TUNER_FORMATS_COLUMNS_H
#define KW_TUNER_FORMATS_COLUMNS_H

#include "core/json.h"

/* A table is a JSON array of rows, and a row an array of strings. The first row is the header. */
json_t *kw_columns_add_row(json_t *table);
void kw_columns_add(json_t *row, const char *format, ...) KW_PRINTF(2, 3);

/* Adds a string, number or boolean; or an object of them, as name=value pairs. */
void kw_columns_add_value(json_t *row, const json_t *value);

/* A column of numbers is aligned to the right. Control characters in a cell become spaces. */
void kw_columns_format(const json_t *table, kw_text *out);

#endif
