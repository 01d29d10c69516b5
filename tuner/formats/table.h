/* A table with named columns, however it was saved. docs/deployment.md gives the rules. */
#ifndef KW_TUNER_FORMATS_TABLE_H
#define KW_TUNER_FORMATS_TABLE_H

#include "tuner/formats/csv.h"

enum {
    KW_TABLE_MAX_COLUMNS = 256,
    KW_TABLE_MAX_TITLE_LINES = 1000
};

/* The columns that a reader looks for. Their names tell the header from a title, and their values tell where it ends.
 */
typedef struct kw_table_fields {
    const char *const *names; /* in any letter case */
    int count;
    bool (*is_value)(const void *user, int field, const char *cell);
    const void *user;
} kw_table_fields;

typedef struct kw_table_row {
    char *cells[KW_TABLE_MAX_COLUMNS]; /* they last until the table is closed */
    int count;                         /* 0 after the last row */
    bool is_header;                    /* the first row, or a later one where tables were joined end to end */
} kw_table_row;

typedef struct kw_table {
    kw_table_fields fields;
    kw_text text;
    kw_csv csv;
    bool has_header;
    kw_table_row header;                /* the latest */
    int field_of[KW_TABLE_MAX_COLUMNS]; /* for each of its columns, or -1 */
} kw_table;

/* Finds the header. Having none is no failure here, so that the caller can say what it wants. Close `out` in any case.
 */
kw_status kw_table_open(const char *path, size_t max_bytes, kw_table_fields fields, kw_table *out, kw_error *err);
void kw_table_close(kw_table *table);

/* The next row that is not blank, of a table that has a header. */
kw_status kw_table_read(kw_table *table, kw_table_row *row, kw_error *err);

#endif
