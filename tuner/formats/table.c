#include "tuner/formats/table.h"

#include "core/names.h"

#include <ctype.h>
#include <string.h>

static int find_field(const kw_table *table, const char *name)
{
    return kw_names_find(name, table->fields.names, table->fields.count);
}

static bool is_value(const kw_table *table, int field, const char *cell)
{
    return field >= 0 && table->fields.is_value(table->fields.user, field, cell);
}

/* Spaces inside quotes do not count, nor do single quotes, nor the one by which a spreadsheet marks text. */
static char *trim(char *cell)
{
    size_t size = strlen(cell += strspn(cell, KW_SPACES "'"));

    while (size > 0 && strchr(KW_SPACES "'", cell[size - 1]))
        cell[--size] = '\0';
    return cell;
}

static kw_status refuse_width(const char *path, int line, int count, kw_error *err)
{
    return kw_fail(err, KW_ERROR_INPUT, "%s:%d: the row has %d cells, more than the limit of %d columns", path, line,
                   count, KW_TABLE_MAX_COLUMNS);
}

static kw_status read_cells(kw_csv *csv, kw_table_row *out, kw_error *err)
{
    KW_TRY(kw_csv_read(csv, out->cells, KW_TABLE_MAX_COLUMNS, &out->count, err));
    if (out->count > KW_TABLE_MAX_COLUMNS)
        return refuse_width(csv->path, csv->line, out->count, err);
    for (int i = 0; i < out->count; i++)
        out->cells[i] = trim(out->cells[i]);
    return KW_OK;
}

/* ---- Finding the header: the last line that names a field before the first row of values ---- */

typedef struct candidate {
    char *start;
    int line, named, field_of[KW_TABLE_MAX_COLUMNS], count;
    char separator;
    bool is_comment;
} candidate;

typedef struct finder {
    const kw_table *table;
    kw_text copy; /* of the line that was last split */
    int line;
    int wide_line, wide_count; /* the first that had too many cells, which may be why there is no header */
} finder;

/* Splits a copy of one line. One that cannot be split has no cells. */
static void peek(finder *f, const char *line, char separator, kw_table_row *out)
{
    f->copy.size = 0;
    kw_text_append(&f->copy, line, strcspn(line, "\n"));
    kw_csv csv = {.path = "", .next = f->copy.data, .separator = separator};

    out->count = 0;
    if (f->copy.failed || read_cells(&csv, out, NULL) == KW_OK)
        return;
    if (out->count > KW_TABLE_MAX_COLUMNS && !f->wide_line) {
        f->wide_line = f->line;
        f->wide_count = out->count;
    }
    out->count = 0;
}

/* Its separator is the one under which it names most fields. */
static candidate consider(finder *f, char *line)
{
    char *first = line + strspn(line, " ");
    candidate best = {0};
    kw_table_row row;

    for (const char *separator = ",;\t| "; *separator; separator++) {
        candidate c = {line, f->line, .separator = *separator, .is_comment = *first == '#'};
        if (c.is_comment) /* as numpy.savetxt writes it */
            c.start = first + strspn(first, "#");
        peek(f, c.start, c.separator, &row);
        for (c.count = 0; c.count < row.count; c.count++) {
            c.field_of[c.count] = find_field(f->table, row.cells[c.count]);
            c.named += c.field_of[c.count] >= 0;
        }
        if (c.named > best.named)
            best = c;
    }
    return best;
}

static bool holds_values(finder *f, const candidate *header, const char *line)
{
    kw_table_row row;

    peek(f, line, header->separator, &row);
    for (int i = 0; i < row.count && i < header->count; i++) {
        bool is_number = isdigit((unsigned char)*row.cells[i]) && row.count == header->count;
        if ((header->field_of[i] >= 0 && is_number) || is_value(f->table, header->field_of[i], row.cells[i]))
            return true;
    }
    return false;
}

/* Two or more numbers, and nothing else. */
static bool is_bare_row(const char *line)
{
    size_t size = strcspn(line, "\n"), first = strspn(line, "0123456789");
    return first > 0 && strspn(line, "0123456789,;\t ") == size && first + strspn(line + first, ",;\t ") < size;
}

static kw_status find_header(finder *f, candidate *header, kw_error *err)
{
    const char *path = f->table->csv.path;
    char *line = f->table->text.data;
    int bare_row = 0;

    for (f->line = 1; *line && f->line <= KW_TABLE_MAX_TITLE_LINES; f->line++) {
        if (header->named && holds_values(f, header, line))
            break;
        candidate c = consider(f, line);
        if (c.named && (!c.is_comment || !header->named || (header->is_comment && c.named >= header->named)))
            *header = c;
        else if (!bare_row && is_bare_row(line))
            bare_row = f->line;
        line += strcspn(line, "\n");
        line += *line == '\n';
    }
    KW_TRY(kw_text_status(&f->copy, err));
    if (f->wide_line && !header->named)
        return refuse_width(path, f->wide_line, f->wide_count, err);
    if (header->named && bare_row && bare_row < header->line)
        return kw_fail(err, KW_ERROR_INPUT, "%s, line %d: this row is above the header on line %d; move it below", path,
                       bare_row, header->line);
    return KW_OK;
}

kw_status kw_table_open(const char *path, size_t max_bytes, kw_table_fields fields, kw_table *out, kw_error *err)
{
    finder f = {.table = out};
    candidate header = {0};

    *out = (kw_table){.fields = fields, .csv = {.path = path, .line = 1}};
    KW_TRY(kw_csv_load(path, max_bytes, &out->text, err));
    kw_status status = find_header(&f, &header, err);
    kw_text_free(&f.copy);
    out->has_header = header.named > 0;
    if (out->has_header)
        out->csv = (kw_csv){path, header.start, header.line, header.line, header.separator};
    return status;
}

void kw_table_close(kw_table *table)
{
    kw_text_free(&table->text);
}

/* ---- Reading from there ---- */

/* Empty cells, or a rule drawn across the table. */
static bool is_blank(const kw_table_row *row)
{
    for (int i = 0; i < row->count; i++)
        if (*row->cells[i] && (strlen(row->cells[i]) < 3 || row->cells[i][strspn(row->cells[i], "-=:+`")]))
            return false;
    return true;
}

/* A row of values has a number, or a word that is no name. */
static bool is_later_header(const kw_table *table, const kw_table_row *row)
{
    int named = 0;

    for (int i = 0; i < row->count; i++) {
        if (isdigit((unsigned char)*row->cells[i]) ||
            (i < table->header.count && is_value(table, table->field_of[i], row->cells[i])))
            return false;
        named += find_field(table, row->cells[i]) >= 0;
    }
    return named > 0;
}

kw_status kw_table_read(kw_table *table, kw_table_row *row, kw_error *err)
{
    do
        KW_TRY(read_cells(&table->csv, row, err));
    while (row->count > 0 && is_blank(row));

    row->is_header = table->header.count == 0 || is_later_header(table, row);
    if (!row->is_header)
        return KW_OK;
    table->header = *row;
    for (int i = 0; i < row->count; i++)
        table->field_of[i] = find_field(table, row->cells[i]);
    return KW_OK;
}
