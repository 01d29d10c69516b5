/* Writing a file so that it appears whole or not at all. Neither a failure nor a kill leaves another file beside it. */
#ifndef KW_TUNER_FORMATS_WHOLE_FILE_H
#define KW_TUNER_FORMATS_WHOLE_FILE_H

#include "core/error.h"

#include <stddef.h>
#include <sys/types.h>

/*
 * Replaces the file that `path` leads to with one of `mode`, less the umask. A device, a pipe or a descriptor such as
 * /dev/stdout is written directly. The message of a failure names the system's cause.
 */
kw_status kw_whole_file_write(const char *path, const void *bytes, size_t size, mode_t mode, kw_error *err);

#endif
