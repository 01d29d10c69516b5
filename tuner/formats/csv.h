/* Splits CSV text into records of cells, in place. */
#ifndef KW_TUNER_FORMATS_CSV_H
#define KW_TUNER_FORMATS_CSV_H

#include "core/text.h"

typedef struct kw_csv {
    const char *path; /* for messages */
    char *next;
    int next_line;
    int line;       /* where the latest record starts */
    char separator; /* a comma at first; a space stands for any run of spaces and tabs */
    bool comments;  /* whether a # that starts a line or follows a space hides the rest of the line */
} kw_csv;

/* Refuses the latest record. */
#define kw_csv_fail(csv, err, format, ...)                                                                             \
    kw_fail(err, KW_ERROR_INPUT, "%s:%d: " format, (csv)->path, (csv)->line, __VA_ARGS__)

/*
 * Rewrites text however it was saved (UTF-8, UTF-16 or a one-byte code page; any line ends) as UTF-8 with plain line
 * ends and plain spaces.
 */
kw_status kw_csv_normalize(kw_text *text, const char *path, kw_error *err);

/* `text` is followed by a zero byte. Reading overwrites it, and cells point into it. It must be UTF-8. */
kw_status kw_csv_start(kw_csv *csv, const char *path, char *text, size_t size, kw_error *err);

/* Reads the next record that is not blank. *count is 0 at the end; it may exceed `room`, but no more are stored. */
kw_status kw_csv_read(kw_csv *csv, char **cells, int room, int *count, kw_error *err);

#endif
