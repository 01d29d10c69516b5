/* Splits CSV text into records of cells, in place. A # that starts a line or follows a space starts a comment. */
#ifndef KW_TUNER_FORMATS_CSV_H
#define KW_TUNER_FORMATS_CSV_H

#include "core/text.h"

typedef struct kw_csv {
    const char *path; /* for messages */
    char *next;       /* in text that ends with a zero byte. Reading overwrites it, and cells point into it */
    int next_line;
    int line;       /* where the latest record starts */
    char separator; /* a space stands for any run of spaces and tabs */
} kw_csv;

/* Refuses the latest record. */
#define kw_csv_fail(csv, err, format, ...)                                                                             \
    kw_fail(err, KW_ERROR_INPUT, "%s:%d: " format, (csv)->path, (csv)->line, __VA_ARGS__)

#define KW_CSV_NOT_TEXT "\uFFFD"

/*
 * Reads a file of UTF-8 or UTF-16 into `text`, as UTF-8 with plain line ends and plain spaces. A stray byte, as from a
 * code page, becomes KW_CSV_NOT_TEXT: it is harmless in a title or a note, and no part of any number or name.
 */
kw_status kw_csv_load(const char *path, size_t max_bytes, kw_text *text, kw_error *err);

/* Reads the next record that is not blank. *count is 0 at the end; it may exceed `room`, but no more are stored. */
kw_status kw_csv_read(kw_csv *csv, char **cells, int room, int *count, kw_error *err);

#endif
