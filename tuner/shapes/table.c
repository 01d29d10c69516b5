#include "tuner/shapes/table.h"

#include "tuner/formats/cell.h"
#include "tuner/formats/csv.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_TABLE_BYTES = 16 << 20,
    MAX_COLUMNS = 256,
    MAX_TITLE_LINES = 1000,
    MAX_HEADER_BYTES = 16384,
    MAX_WARNINGS = 32
};

typedef struct record {
    char *cells[MAX_COLUMNS];
    int count;
} record;

typedef struct reader {
    kw_shape_list *list;
    const kw_signature *signature;
    json_t *warnings;
    kw_csv csv;
    record header;
    int dims[MAX_COLUMNS]; /* each column's dimension, or -1 */
    bool warned[MAX_COLUMNS];
} reader;

#define fail_at(r, column, err, format, ...)                                                                           \
    kw_fail(err, KW_ERROR_INPUT, "%s, line %d, column %d: " format, (r)->csv.path, (r)->csv.line, (column) + 1,        \
            __VA_ARGS__)

static int find_dim(const kw_signature *signature, const char *name)
{
    return kw_names_find(name, signature->symbols.names, signature->dim_count);
}

/* Spaces inside quotes do not count, nor do single quotes, nor the one by which a spreadsheet marks text. */
static char *trim(char *cell)
{
    size_t size = strlen(cell += strspn(cell, KW_SPACES "'"));

    while (size > 0 && strchr(KW_SPACES "'", cell[size - 1]))
        cell[--size] = '\0';
    return cell;
}

static kw_status read_record(kw_csv *csv, record *out, kw_error *err)
{
    KW_TRY(kw_csv_read(csv, out->cells, MAX_COLUMNS, &out->count, err));
    if (out->count > MAX_COLUMNS)
        return kw_csv_fail(csv, err, "the row has more than the limit of %d cells", MAX_COLUMNS);
    for (int i = 0; i < out->count; i++)
        out->cells[i] = trim(out->cells[i]);
    return KW_OK;
}

/* ---- Finding the header: the last line that names a dimension before the first row of values ---- */

typedef struct candidate {
    char *start;
    int line, named, dims[MAX_COLUMNS], count;
    char separator;
    bool is_comment;
} candidate;

/* Splits a copy of one line. One that cannot be split has no cells. */
static void peek(const char *line, char separator, char *copy, record *out)
{
    kw_csv csv = {.path = "", .next = copy, .separator = separator, .comments = true};

    snprintf(copy, MAX_HEADER_BYTES, "%.*s", (int)strcspn(line, "\n"), line);
    if (read_record(&csv, out, NULL) != KW_OK)
        out->count = 0;
}

/* Its separator is the one under which it names most dimensions. */
static candidate consider(const kw_signature *signature, char *line, int number)
{
    char copy[MAX_HEADER_BYTES], *first = line + strspn(line, " ");
    candidate best = {0};
    record cells;

    for (const char *separator = ",;\t| "; *separator; separator++) {
        candidate c = {line, number, .separator = *separator, .is_comment = *first == '#'};
        if (c.is_comment) /* as numpy.savetxt writes it */
            c.start = first + strspn(first, "#");
        peek(c.start, c.separator, copy, &cells);
        for (c.count = 0; c.count < cells.count; c.count++)
            c.named += (c.dims[c.count] = find_dim(signature, cells.cells[c.count])) >= 0;
        if (c.named > best.named)
            best = c;
    }
    return best;
}

static bool holds_values(const kw_signature *signature, const candidate *header, const char *line)
{
    char copy[MAX_HEADER_BYTES];
    kw_bounds bounds;
    record cells;

    peek(line, header->separator, copy, &cells);
    for (int i = 0; i < cells.count && i < header->count; i++)
        if (header->dims[i] >= 0 &&
            ((isdigit((unsigned char)*cells.cells[i]) && cells.count == header->count) ||
             kw_dim_parse(&signature->dims[header->dims[i]], cells.cells[i], &bounds, NULL) == KW_OK))
            return true;
    return false;
}

/* Two or more numbers, and nothing else. */
static bool is_bare_row(const char *line)
{
    size_t size = strcspn(line, "\n"), first = strspn(line, "0123456789");
    return first > 0 && strspn(line, "0123456789,;\t ") == size && first + strspn(line + first, ",;\t ") < size;
}

static kw_status find_header(reader *r, kw_error *err)
{
    char *line = r->csv.next;
    candidate header = {0};
    int bare_row = 0;
    kw_text names = {0};

    for (int number = 1; *line && number <= MAX_TITLE_LINES; number++) {
        if (header.named && holds_values(r->signature, &header, line))
            break;
        candidate c = consider(r->signature, line, number);
        if (c.named && (!c.is_comment || !header.named || (header.is_comment && c.named >= header.named)))
            header = c;
        else if (!bare_row && is_bare_row(line))
            bare_row = number;
        line += strcspn(line, "\n");
        line += *line == '\n';
    }
    if (header.named && bare_row && bare_row < header.line)
        return kw_fail(err, KW_ERROR_INPUT, "%s, line %d: this row is above the header on line %d; move it below",
                       r->csv.path, bare_row, header.line);
    r->csv = (kw_csv){r->csv.path, header.start, header.line, header.line, header.separator, .comments = true};
    if (header.named)
        return KW_OK;
    for (int i = 0; i < r->signature->dim_count; i++)
        kw_text_printf(&names, "%s%s", i ? ", " : "", r->signature->dims[i].name);
    kw_error_set(err, KW_ERROR_INPUT,
                 "%s has no header in its first %d lines; start it with names of %s's dimensions (%s)", r->csv.path,
                 MAX_TITLE_LINES, r->signature->name, kw_text_string(&names));
    kw_text_free(&names);
    return KW_ERROR_INPUT;
}

/* ---- Reading from there ---- */

static void warn(reader *r, int column, const char *reason)
{
    kw_error whole;

    (void)fail_at(r, column, &whole, "ignored: %s", reason);
    if (json_array_size(r->warnings) < MAX_WARNINGS)
        json_array_append_new(r->warnings, kw_json_text(whole.message));
    r->warned[column] = true;
}

static kw_status adopt_header(reader *r, const record *header, kw_error *err)
{
    const kw_signature *signature = r->signature;
    int columns[KW_MAX_DIMS] = {0};
    kw_bounds bounds;
    kw_error why;

    r->header = *header;
    for (int i = 0; i < header->count; i++) {
        int dim = r->dims[i] = find_dim(signature, header->cells[i]);
        r->warned[i] = false;
        if (dim >= 0 && columns[dim])
            return fail_at(r, i, err, "\"%s\" is column %d too; keep one", signature->dims[dim].name, columns[dim]);
        if (dim >= 0) {
            columns[dim] = i + 1;
        } else if (*header->cells[i]) {
            kw_names_unknown(signature->name, "dimension", header->cells[i], signature->symbols.names,
                             signature->dim_count, &why);
            warn(r, i, why.message);
        }
    }
    for (int i = 0; i < signature->dim_count; i++)
        if (!columns[i] && kw_dim_leave_out(signature, &signature->dims[i], r->list->need, &bounds, NULL) != KW_OK)
            return kw_fail(err, KW_ERROR_INPUT, "%s, line %d: the header needs a column \"%s\", which has no default",
                           r->csv.path, r->csv.line, signature->dims[i].name);
    return KW_OK;
}

static kw_status read_value(const reader *r, const kw_dim *dim, const char *cell, kw_bounds *out, kw_error *err)
{
    char plain[KW_NAME_BYTES];

    if (!*cell)
        return kw_dim_leave_out(r->signature, dim, r->list->need, out, NULL) == KW_OK
                   ? KW_OK
                   : kw_fail(err, KW_ERROR_INPUT, "the cell is empty, and %s has no default", dim->name);
    if (kw_dim_parse(dim, cell, out, NULL) == KW_OK)
        return KW_OK;
    KW_TRY(kw_cell_plain(cell, plain, err));
    return kw_dim_parse(dim, plain, out, err);
}

/* A row of another length may have slipped, as when 2,048 is split in two. Only empty or unread ends may differ. */
static kw_status check_length(const reader *r, const record *row, kw_error *err)
{
    for (int i = r->header.count; i < row->count; i++)
        if (*row->cells[i])
            return fail_at(r, i, err, "\"%.64s\" is past the header's last column", row->cells[i]);
    for (int i = row->count; i < r->header.count; i++)
        if (r->dims[i] >= 0 || r->csv.separator == ' ')
            return fail_at(r, i, err, "the row ends before \"%.64s\"; the header has %d cells, and this row %d",
                           r->header.cells[i], r->header.count, row->count);
    return KW_OK;
}

static kw_status add_row(reader *r, const record *row, kw_error *err)
{
    const kw_signature *signature = r->signature;
    kw_span span = {0};
    kw_error why;

    KW_TRY(check_length(r, row, err));
    for (int i = 0; i < signature->dim_count; i++)
        kw_dim_leave_out(signature, &signature->dims[i], r->list->need, &span.dims[i], NULL);
    for (int i = 0; i < row->count && i < r->header.count; i++) {
        int dim = r->dims[i];
        if (dim < 0 && *row->cells[i] && !r->warned[i])
            warn(r, i, "it has no name");
        if (dim < 0)
            continue;
        if (read_value(r, &signature->dims[dim], row->cells[i], &span.dims[dim], &why) != KW_OK)
            return fail_at(r, i, err, "%s", why.message);
        if (r->list->need == KW_NEED_ALL && signature->dims[dim].kind == KW_DIM_BUCKET && span.dims[dim].max == 0)
            return fail_at(r, i, err, "%s=0 leaves nothing to measure; give 1 or more", signature->dims[dim].name);
    }
    kw_status status = kw_shape_list_add(r->list, &span, &why);
    return status == KW_OK ? KW_OK : kw_fail(err, status, "%s, line %d: %s", r->csv.path, r->csv.line, why.message);
}

/* Empty cells, or a rule drawn across the table. */
static bool is_blank(const record *row)
{
    for (int i = 0; i < row->count; i++)
        if (*row->cells[i] && (strlen(row->cells[i]) < 3 || row->cells[i][strspn(row->cells[i], "-=:+`")]))
            return false;
    return true;
}

/* Tables that were joined end to end repeat their header. A row of values has a number, or a word that is no name. */
static bool is_header(const reader *r, const record *row)
{
    int named = 0;

    for (int i = 0; i < row->count; i++) {
        kw_bounds bounds;
        if (isdigit((unsigned char)*row->cells[i]) ||
            (i < r->header.count && r->dims[i] >= 0 &&
             kw_dim_parse(&r->signature->dims[r->dims[i]], row->cells[i], &bounds, NULL) == KW_OK))
            return false;
        named += find_dim(r->signature, row->cells[i]) >= 0;
    }
    return named > 0;
}

static kw_status read_table(reader *r, const char *path, kw_text *text, kw_error *err)
{
    int added = r->list->added;
    record row;

    kw_status status = kw_text_read_file(text, path, MAX_TABLE_BYTES, err);
    if (status != KW_OK)
        return status == KW_ERROR_NOT_FOUND ? KW_ERROR_INPUT : status;
    KW_TRY(kw_csv_normalize(text, path, err));
    KW_TRY(kw_csv_start(&r->csv, path, text->data, text->size, err));
    KW_TRY(find_header(r, err));
    KW_TRY(read_record(&r->csv, &row, err));
    KW_TRY(adopt_header(r, &row, err));
    for (;;) {
        KW_TRY(read_record(&r->csv, &row, err));
        if (row.count == 0)
            break;
        if (!is_blank(&row))
            KW_TRY(is_header(r, &row) ? adopt_header(r, &row, err) : add_row(r, &row, err));
    }
    return r->list->added > added ? KW_OK : kw_fail(err, KW_ERROR_INPUT, "%s has no rows below its header", path);
}

kw_status kw_shape_table_read(const char *path, kw_shape_list *list, json_t *warnings, kw_error *err)
{
    reader r = {.list = list, .signature = list->signature, .warnings = warnings};
    kw_text text = {0};

    kw_status status = read_table(&r, path, &text, err);
    kw_text_free(&text);
    return status;
}
