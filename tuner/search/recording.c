#include "tuner/search/recording.h"

#include "cache/runs.h"
#include "core/names.h"
#include "tuner/formats/table.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    OUTCOME,
    TIME,
    FIELD_COUNT
};

static const char *const field_names[FIELD_COUNT] = {"outcome", "time_us"};

typedef struct spelling {
    const char *text;
    double number; /* NaN for a name */
    int id;        /* how many of the column's spellings came before it */
} spelling;

typedef struct column {
    const char *name;
    spelling spellings[KW_SEARCH_MAX_VALUES]; /* sorted by text while rows are read */
    int count;
    uint16_t positions[KW_SEARCH_MAX_VALUES]; /* by id; known only after the last row */
} column;

typedef struct row {
    kw_point ids;
    double time_us;
    int line;
} row;

typedef struct reader {
    kw_table table;
    int field_cells[FIELD_COUNT], axis_cells[KW_SEARCH_MAX_AXES]; /* where each is, under the latest header */
    int axis_count;
    column columns[KW_SEARCH_MAX_AXES];
    kw_text rows; /* an array of `row` */
} reader;

/* A finite decimal number, or NaN. strtod alone would also take "inf", "nan" and hexadecimal. */
static double parse_number(const char *text)
{
    char *end;
    double number = strtod(text, &end);

    bool whole = end > text && *end == '\0' && text[strspn(text, "0123456789+-.eE")] == '\0';
    return whole && isfinite(number) ? number : NAN;
}

/* Semicolons separate cells where the comma is the decimal mark. */
static double parse_cell(const kw_csv *csv, const char *text)
{
    char pointed[KW_NAME_BYTES];

    if (csv->separator != ';' || !strchr(text, ',') ||
        snprintf(pointed, sizeof pointed, "%s", text) >= (int)sizeof pointed)
        return parse_number(text);
    pointed[strcspn(pointed, ",")] = '.';
    return parse_number(pointed);
}

static bool is_value(const void *user, int field, const char *cell)
{
    (void)user;
    return field == OUTCOME && kw_names_find(cell, kw_outcome_names, KW_OUTCOME_COUNT) >= 0;
}

static kw_status refuse_header(const reader *r, kw_error *err)
{
    return kw_csv_fail(&r->table.csv, err, "%s",
                       "expected a header that names one or more parameters, outcome and time_us");
}

static kw_status check_text(const kw_csv *csv, const char *text, kw_error *err)
{
    return strstr(text, KW_CSV_NOT_TEXT)
               ? kw_csv_fail(csv, err, "part of \"%.64s\" is not text; save the file as UTF-8", text)
               : KW_OK;
}

/* The first header gives the axes their order. A later one may have the same names in another. */
static kw_status place_axis(reader *r, const char *name, int cell, bool is_first_header, kw_error *err)
{
    int axis = 0;

    while (axis < r->axis_count && strcmp(name, r->columns[axis].name) != 0)
        axis++;
    if (axis == r->axis_count && !is_first_header)
        return kw_csv_fail(&r->table.csv, err, "the first header has no column \"%s\"", name);
    if (axis == KW_SEARCH_MAX_AXES)
        return kw_csv_fail(&r->table.csv, err,
                           "the header has %d columns; the limit is %d parameters, outcome and time_us",
                           r->table.header.count, KW_SEARCH_MAX_AXES);
    if (axis == r->axis_count)
        r->columns[r->axis_count++].name = name;
    r->axis_cells[axis] = cell;
    return check_text(&r->table.csv, name, err);
}

static kw_status read_header(reader *r, const kw_table_row *header, kw_error *err)
{
    bool is_first = r->axis_count == 0;
    int placed = 0;

    r->field_cells[OUTCOME] = r->field_cells[TIME] = -1;
    for (int i = 0; i < header->count; i++) {
        for (int other = 0; other < i && *header->cells[i]; other++)
            if (strcmp(header->cells[i], header->cells[other]) == 0)
                return kw_csv_fail(&r->table.csv, err, "two columns are named \"%s\"", header->cells[i]);
        if (r->table.field_of[i] >= 0)
            r->field_cells[r->table.field_of[i]] = i;
    }
    for (int i = 0; i < header->count; i++) {
        if (!*header->cells[i] || i == r->field_cells[OUTCOME] || i == r->field_cells[TIME])
            continue;
        KW_TRY(place_axis(r, header->cells[i], i, is_first, err));
        placed++;
    }
    if (placed == 0 || r->field_cells[OUTCOME] < 0 || r->field_cells[TIME] < 0)
        return refuse_header(r, err);
    return placed == r->axis_count
               ? KW_OK
               : kw_csv_fail(&r->table.csv, err, "the first header has %d parameters, but this one has %d",
                             r->axis_count, placed);
}

static kw_status read_value(const kw_csv *csv, column *c, const char *text, uint16_t *id, kw_error *err)
{
    int low = 0;

    if (*text == '\0')
        return kw_csv_fail(csv, err, "%s has no value", c->name);
    for (int high = c->count; low < high;) {
        int middle = (low + high) / 2, order = strcmp(text, c->spellings[middle].text);
        if (order == 0) {
            *id = c->spellings[middle].id;
            return KW_OK;
        }
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    if (c->count == KW_SEARCH_MAX_VALUES)
        return kw_csv_fail(csv, err, "%s has more than the limit of %d values", c->name, KW_SEARCH_MAX_VALUES);
    KW_TRY(check_text(csv, text, err));
    memmove(&c->spellings[low + 1], &c->spellings[low], (c->count - low) * sizeof(spelling));
    c->spellings[low] = (spelling){text, parse_cell(csv, text), c->count};
    *id = c->count++;
    return KW_OK;
}

static kw_status read_time(const kw_csv *csv, const char *outcome, const char *time, double *time_us, kw_error *err)
{
    int position = kw_names_find(outcome, kw_outcome_names, KW_OUTCOME_COUNT);
    kw_error why;

    if (position < 0) {
        kw_names_unknown("a trial", "outcome", outcome, kw_outcome_names, KW_OUTCOME_COUNT, &why);
        return kw_csv_fail(csv, err, "%s", why.message);
    }
    *time_us = position == KW_OUTCOME_OK ? parse_cell(csv, time) : INFINITY;
    return *time_us > 0 ? KW_OK : kw_csv_fail(csv, err, "time_us is \"%s\"; an ok row needs a positive number", time);
}

/* A cell with no name above it must be empty, but for the first, where pandas and R number the rows. */
static kw_status check_cells(const reader *r, const kw_table_row *cells, kw_error *err)
{
    const kw_table_row *header = &r->table.header;

    for (int i = 0; i < cells->count || i < header->count; i++) {
        bool has_name = i < header->count && *header->cells[i];
        bool has_value = i < cells->count && *cells->cells[i];
        if ((has_name && i >= cells->count) || (has_value && i >= header->count))
            return kw_csv_fail(&r->table.csv, err, "the header has %d cells, but this row has %d", header->count,
                               cells->count);
        if (has_value && !has_name && i > 0)
            return kw_csv_fail(&r->table.csv, err, "column %d has no name", i + 1);
    }
    return KW_OK;
}

static kw_status read_row(reader *r, const kw_table_row *cells, kw_error *err)
{
    const kw_csv *csv = &r->table.csv;
    row next = {.line = csv->line};

    KW_TRY(check_cells(r, cells, err));
    if (r->rows.size / sizeof next == KW_RECORDING_MAX_ROWS)
        return kw_csv_fail(csv, err, "the file has more than the limit of %d rows", KW_RECORDING_MAX_ROWS);
    for (int axis = 0; axis < r->axis_count; axis++)
        KW_TRY(read_value(csv, &r->columns[axis], cells->cells[r->axis_cells[axis]], &next.ids.at[axis], err));
    KW_TRY(
        read_time(csv, cells->cells[r->field_cells[OUTCOME]], cells->cells[r->field_cells[TIME]], &next.time_us, err));
    kw_text_append(&r->rows, &next, sizeof next);
    return kw_text_status(&r->rows, err);
}

static kw_status read_rows(reader *r, kw_error *err)
{
    kw_table_row cells;

    for (;;) {
        KW_TRY(kw_table_read(&r->table, &cells, err));
        if (cells.count == 0)
            break;
        KW_TRY(cells.is_header ? read_header(r, &cells, err) : read_row(r, &cells, err));
    }
    return r->rows.size > 0 ? KW_OK : kw_csv_fail(&r->table.csv, err, "%s", "no rows follow the header");
}

static int by_number(const void *left, const void *right)
{
    const spelling *a = left, *b = right;
    return (a->number > b->number) - (a->number < b->number);
}

static json_t *number_to_json(double number)
{
    return number == floor(number) && fabs(number) <= 0x1p53 ? json_integer((json_int_t)number) : json_real(number);
}

/* Positions follow the sorted values, so the order of the rows does not change a search. "8" and "8.0" are one value.
 */
static kw_status build_axis(column *c, kw_axis *axis, json_t *values, kw_error *err)
{
    axis->ordered = true;
    for (int i = 0; i < c->count; i++)
        if (isnan(c->spellings[i].number))
            axis->ordered = false;
    if (axis->ordered)
        qsort(c->spellings, c->count, sizeof(spelling), by_number);

    axis->numbers = axis->ordered ? values : NULL;
    for (int i = 0; i < c->count; i++) {
        const spelling *value = &c->spellings[i];
        if (i == 0 || !axis->ordered || value->number != value[-1].number) {
            if (json_array_append_new(values,
                                      axis->ordered ? number_to_json(value->number) : kw_json_text(value->text)))
                return kw_fail_memory(err);
            axis->count++;
        }
        c->positions[value->id] = axis->count - 1;
    }
    return KW_OK;
}

static kw_status build_axes(reader *r, kw_recording *out, kw_error *err)
{
    out->axis_count = r->axis_count;
    out->names = json_array();
    for (int axis = 0; axis < r->axis_count; axis++) {
        if (json_array_append_new(out->names, kw_json_text(r->columns[axis].name)))
            return kw_fail_memory(err);
        out->values[axis] = json_array();
        KW_TRY(build_axis(&r->columns[axis], &out->axes[axis], out->values[axis], err));
    }
    return KW_OK;
}

static kw_status build_rows(reader *r, kw_recording *out, kw_error *err)
{
    const row *rows = (const row *)r->rows.data;
    size_t count = r->rows.size / sizeof *rows;

    if (!(out->times_us = calloc(count, sizeof *out->times_us)))
        return kw_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        kw_point point = {0};
        for (int axis = 0; axis < r->axis_count; axis++)
            point.at[axis] = r->columns[axis].positions[rows[i].ids.at[axis]];

        int earlier = kw_points_find(&out->rows, &point);
        r->table.csv.line = rows[i].line;
        if (earlier >= 0)
            return kw_csv_fail(&r->table.csv, err, "this variant is already on line %d; keep one row",
                               rows[earlier].line);
        if (!kw_points_add(&out->rows, &point))
            return kw_fail_memory(err);
        out->times_us[i] = rows[i].time_us;
    }
    return KW_OK;
}

static kw_status parse(reader *r, const char *path, kw_recording *out, kw_error *err)
{
    const kw_table_fields fields = {field_names, FIELD_COUNT, is_value, NULL};

    KW_TRY(kw_table_open(path, KW_RECORDING_MAX_BYTES, fields, &r->table, err));
    if (!r->table.has_header)
        return refuse_header(r, err);
    KW_TRY(read_rows(r, err));
    KW_TRY(build_axes(r, out, err));
    return build_rows(r, out, err);
}

kw_status kw_recording_read(const char *path, kw_recording *out, kw_error *err)
{
    *out = (kw_recording){0};
    reader *r = calloc(1, sizeof *r);
    if (!r)
        return kw_fail_memory(err);
    kw_status status = parse(r, path, out, err);
    if (status != KW_OK)
        kw_recording_free(out);
    kw_text_free(&r->rows);
    kw_table_close(&r->table);
    free(r);
    return status;
}

void kw_recording_free(kw_recording *recording)
{
    json_decref(recording->names);
    for (int axis = 0; axis < recording->axis_count; axis++)
        json_decref(recording->values[axis]);
    kw_points_free(&recording->rows);
    free(recording->times_us);
    *recording = (kw_recording){0};
}

json_t *kw_recording_describe(const kw_recording *recording, const kw_point *point)
{
    json_t *variant = json_object();

    for (int axis = 0; axis < recording->axis_count; axis++) {
        const char *name = json_string_value(json_array_get(recording->names, axis));
        if (json_object_set(variant, name, json_array_get(recording->values[axis], point->at[axis]))) {
            json_decref(variant);
            return NULL;
        }
    }
    return variant;
}
