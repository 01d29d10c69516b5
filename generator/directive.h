/* Reading a line of the C preprocessor. */
#ifndef KW_GENERATOR_DIRECTIVE_H
#define KW_GENERATOR_DIRECTIVE_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

/* What follows `#word` on a line, or NULL when the line is not that directive. */
const char *kw_directive(const char *line, const char *word);

/* Whether `at` starts with "name" or <name>. */
bool kw_directive_name(const char *at, char name[PATH_MAX]);

/* The length of the C name at `at`. */
size_t kw_identifier_length(const char *at);

#endif
