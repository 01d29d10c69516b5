/* Splits CSV text into records of cells, in place. */
#ifndef KW_TUNER_SEARCH_CSV_H
#define KW_TUNER_SEARCH_CSV_H

#include "core/error.h"

#include <stddef.h>

typedef struct kw_csv {
    const char *path; /* for messages */
    char *next;
    int next_line;
    int line; /* where the latest record starts */
} kw_csv;

/* Refuses the latest record. */
#define kw_csv_fail(csv, err, format, ...)                                                                             \
    kw_fail(err, KW_ERROR_INPUT, "%s:%d: " format, (csv)->path, (csv)->line, __VA_ARGS__)

/* `text` is followed by a zero byte. Reading overwrites it, and cells point into it. It must be UTF-8. */
kw_status kw_csv_start(kw_csv *csv, const char *path, char *text, size_t size, kw_error *err);

/* Reads the next record that is not blank. *count is 0 at the end; it may exceed `room`, but no more are stored. */
kw_status kw_csv_read(kw_csv *csv, char **cells, int room, int *count, kw_error *err);

#endif
