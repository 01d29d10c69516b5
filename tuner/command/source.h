/* What export, report and failures read: the database, and the one kernel that they may be narrowed to. */
#ifndef KW_COMMAND_SOURCE_H
#define KW_COMMAND_SOURCE_H

#include "tuner/command/commands.h"

typedef struct kw_source_db {
    const kw_request *request;
    const char *path; /* of -o */
    kw_session session;
    kw_known_kernel known;
    const char *kernel; /* NULL for all */
} kw_source_db;

/* Opens them, calls `body`, and closes them again. */
kw_status kw_source_db_read(const kw_request *request, kw_status (*body)(const kw_source_db *, json_t **, kw_error *),
                            json_t **result, kw_error *err);

/* The keys of --shape and --shapes, as the names in an object; NULL for all. */
kw_status kw_source_db_keys(const kw_source_db *s, json_t **keys, kw_error *err);

#endif
