/* Reading a line of the C preprocessor. */
#ifndef KW_GENERATOR_DIRECTIVE_H
#define KW_GENERATOR_DIRECTIVE_H

#include "core/json.h"

#include <limits.h>

/* What follows `#word` on a line, or NULL when the line is not that directive. */
const char *kw_directive(const char *line, const char *word);

/* Whether `at` starts with "name" or <name>. */
bool kw_directive_name(const char *at, char name[PATH_MAX]);

/* The length of the C name at `at`. */
size_t kw_identifier_length(const char *at);

/* Whether the C name at `at` is one of a list of strings, which may be NULL. */
bool kw_directive_is_among(const json_t *names, const char *at);

#endif
