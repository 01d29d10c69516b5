#include "tuner/shapes/table.h"

#include "tuner/formats/cell.h"
#include "tuner/formats/table.h"

enum {
    MAX_TABLE_BYTES = 16 << 20,
    MAX_WARNINGS = 32
};

typedef struct reader {
    kw_shape_list *list;
    const kw_signature *signature;
    json_t *warnings;
    kw_table table; /* whose fields are the dimensions */
    bool warned[KW_TABLE_MAX_COLUMNS];
} reader;

#define fail_at(r, column, err, format, ...)                                                                           \
    kw_fail(err, KW_ERROR_INPUT, "%s, line %d, column %d: " format, (r)->table.csv.path, (r)->table.csv.line,          \
            (column) + 1, __VA_ARGS__)

static bool is_value(const void *signature, int dim, const char *cell)
{
    kw_bounds bounds;
    return kw_dim_parse(&((const kw_signature *)signature)->dims[dim], cell, &bounds, NULL) == KW_OK;
}

static kw_status refuse_headless(const kw_signature *signature, const char *path, kw_error *err)
{
    kw_text names = {0};

    for (int i = 0; i < signature->dim_count; i++)
        kw_text_printf(&names, "%s%s", i ? ", " : "", signature->dims[i].name);
    kw_error_set(err, KW_ERROR_INPUT,
                 "%s has no header in its first %d lines; start it with names of %s's dimensions (%s)", path,
                 KW_TABLE_MAX_TITLE_LINES, signature->name, kw_text_string(&names));
    kw_text_free(&names);
    return KW_ERROR_INPUT;
}

static void warn(reader *r, int column, const char *reason)
{
    kw_error whole;

    (void)fail_at(r, column, &whole, "ignored: %s", reason);
    if (json_array_size(r->warnings) < MAX_WARNINGS)
        json_array_append_new(r->warnings, kw_json_text(whole.message));
    r->warned[column] = true;
}

static kw_status adopt_header(reader *r, const kw_table_row *header, kw_error *err)
{
    const kw_signature *signature = r->signature;
    int columns[KW_MAX_DIMS] = {0};
    kw_bounds bounds;
    kw_error why;

    for (int i = 0; i < header->count; i++) {
        int dim = r->table.field_of[i];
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
                           r->table.csv.path, r->table.csv.line, signature->dims[i].name);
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
static kw_status check_length(const reader *r, const kw_table_row *row, kw_error *err)
{
    for (int i = r->table.header.count; i < row->count; i++)
        if (*row->cells[i])
            return fail_at(r, i, err, "\"%.64s\" is past the header's last column", row->cells[i]);
    for (int i = row->count; i < r->table.header.count; i++)
        if (r->table.field_of[i] >= 0 || r->table.csv.separator == ' ')
            return fail_at(r, i, err, "the row ends before \"%.64s\"; the header has %d cells, and this row %d",
                           r->table.header.cells[i], r->table.header.count, row->count);
    return KW_OK;
}

static kw_status add_row(reader *r, const kw_table_row *row, kw_error *err)
{
    const kw_signature *signature = r->signature;
    kw_span span = {0};
    kw_error why;

    KW_TRY(check_length(r, row, err));
    for (int i = 0; i < signature->dim_count; i++)
        kw_dim_leave_out(signature, &signature->dims[i], r->list->need, &span.dims[i], NULL);
    for (int i = 0; i < row->count && i < r->table.header.count; i++) {
        int dim = r->table.field_of[i];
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
    return status == KW_OK ? KW_OK
                           : kw_fail(err, status, "%s, line %d: %s", r->table.csv.path, r->table.csv.line, why.message);
}

static kw_status read_table(reader *r, const char *path, kw_error *err)
{
    const kw_table_fields dims = {r->signature->symbols.names, r->signature->dim_count, is_value, r->signature};
    int added = r->list->added;
    kw_table_row row;

    kw_status status = kw_table_open(path, MAX_TABLE_BYTES, dims, &r->table, err);
    if (status != KW_OK)
        return status == KW_ERROR_NOT_FOUND ? KW_ERROR_INPUT : status;
    if (!r->table.has_header)
        return refuse_headless(r->signature, path, err);
    for (;;) {
        KW_TRY(kw_table_read(&r->table, &row, err));
        if (row.count == 0)
            break;
        KW_TRY(row.is_header ? adopt_header(r, &row, err) : add_row(r, &row, err));
    }
    return r->list->added > added ? KW_OK : kw_fail(err, KW_ERROR_INPUT, "%s has no rows below its header", path);
}

kw_status kw_shape_table_read(const char *path, kw_shape_list *list, json_t *warnings, kw_error *err)
{
    reader r = {.list = list, .signature = list->signature, .warnings = warnings};

    kw_status status = read_table(&r, path, err);
    kw_table_close(&r.table);
    return status;
}
