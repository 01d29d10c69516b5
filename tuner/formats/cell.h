/* Whole numbers as spreadsheets and people write them. */
#ifndef KW_TUNER_FORMATS_CELL_H
#define KW_TUNER_FORMATS_CELL_H

#include "core/names.h"

/*
 * Rewrites 2048.0, 2048,00, 2.048e3, 2 048 and 1,048,576 as plain digits, and copies any other text as it is. Fails for
 * what could be meant in two ways: 2,048 and 1.000, or a 1.31E+05 that a spreadsheet has rounded.
 */
kw_status kw_cell_plain(const char *cell, char out[KW_NAME_BYTES], kw_error *err);

#endif
