/* What NVRTC and ptxas print: resources, warnings and errors. */
#ifndef KW_GENERATOR_COMPILE_LOG_H
#define KW_GENERATOR_COMPILE_LOG_H

#include "core/json.h"

/* A cubin's `resources`, from the log of a compile that succeeded. Warnings about headers in `quiet_folders`, each
 * followed by a zero byte, are left out. */
json_t *kw_compile_log_resources(const char *log, const kw_text *quiet_folders);

/* To one function's entry in those, which keeps a few. One that is about this function alone has more room. */
void kw_compile_log_add_warning(json_t *function, const char *line, bool is_its_own);

/* The log from its first error on, so that warnings cannot push that out of a message. */
const char *kw_compile_log_errors(const char *log);

/* Whether a compile failed because of an option, and not of the source. */
bool kw_compile_log_blames_option(const char *log);

#endif
