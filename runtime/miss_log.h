/* A folder with a table for each kernel of the shapes that had no winner, for `autotune misses`. */
#ifndef KW_RUNTIME_MISS_LOG_H
#define KW_RUNTIME_MISS_LOG_H

#include "cache/keys.h"

#define KW_MISS_LOG_SCRIPT ".script" /* after a kernel's name: a file with the path of its script, and a newline */

typedef struct kw_miss_log {
    json_t *seen; /* the keys that this runtime has logged; NULL when there is no log */
    int folder;   /* a descriptor, so that a later change of directory does no harm */
} kw_miss_log;

/* A NULL folder means KERNWRIGHT_MISSES, and with neither there is no log. Makes the folder. */
kw_status kw_miss_log_open(const char *folder, kw_miss_log *out, kw_error *err);
void kw_miss_log_close(kw_miss_log *log);

/*
 * Any number of processes may share a folder. A table that cannot be written is no reason to fail a call. `script` is
 * the path that the kernel was loaded from, or NULL.
 */
void kw_miss_log_add(kw_miss_log *log, const kw_key *key, const char *script);

#endif
