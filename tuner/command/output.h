/* The file of -o. It appears whole or not at all, and never in the place of a database that is in use. */
#ifndef KW_COMMAND_OUTPUT_H
#define KW_COMMAND_OUTPUT_H

#include "cache/store.h"

#include <stdio.h>

typedef struct kw_output {
    const char *path;
    bool is_database;
    FILE *file; /* collects the bytes in memory; nothing is on the disk until it is closed */
    char *bytes;
    size_t size;
} kw_output;

/* Close `out` after a failure too. */
kw_status kw_output_open(const char *path, const kw_store *source, bool is_database, kw_output *out, kw_error *err);

/* Puts the file in place if `status` is KW_OK. Returns the outcome. */
kw_status kw_output_close(kw_output *output, kw_status status, kw_error *err);

#endif
