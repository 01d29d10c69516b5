/* Writing text into a page so that it stays text. Whatever comes from a database goes through here. */
#ifndef KW_TUNER_REPORT_HTML_H
#define KW_TUNER_REPORT_HTML_H

#include "core/json.h"

#include <stdio.h>

/* Writes `markup` with each % replaced by the next argument, a string, escaped. */
void kw_html(FILE *file, const char *markup, ...);

/* Writes a string, number or boolean; or an object of them, as name=value pairs. */
void kw_html_value(FILE *file, const json_t *value);

#endif
