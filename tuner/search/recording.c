#include "tuner/search/recording.h"

#include "cache/runs.h"
#include "core/names.h"
#include "tuner/formats/csv.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

enum {
    MAX_COLUMNS = KW_SEARCH_MAX_AXES + 2
};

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
    kw_csv csv;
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

static kw_status read_header(reader *r, kw_error *err)
{
    char *cells[MAX_COLUMNS];
    int count;

    KW_TRY(kw_csv_read(&r->csv, cells, MAX_COLUMNS, &count, err));
    if (count > MAX_COLUMNS)
        return kw_csv_fail(&r->csv, err, "the header has %d columns; the limit is %d parameters, outcome and time_us",
                           count, KW_SEARCH_MAX_AXES);
    if (count < 3 || strcasecmp(cells[count - 2], "outcome") != 0 || strcasecmp(cells[count - 1], "time_us") != 0)
        return kw_csv_fail(&r->csv, err, "%s", "expected a header of one or more parameters, then outcome,time_us");
    r->axis_count = count - 2;
    for (int axis = 0; axis < r->axis_count; axis++) {
        if (*cells[axis] == '\0')
            return kw_csv_fail(&r->csv, err, "column %d has no name", axis + 1);
        for (int other = axis + 1; other < count; other++)
            if (strcmp(cells[axis], cells[other]) == 0)
                return kw_csv_fail(&r->csv, err, "two columns are named \"%s\"", cells[axis]);
        r->columns[axis].name = cells[axis];
    }
    return KW_OK;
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
    memmove(&c->spellings[low + 1], &c->spellings[low], (c->count - low) * sizeof(spelling));
    c->spellings[low] = (spelling){text, parse_number(text), c->count};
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
    *time_us = position == KW_OUTCOME_OK ? parse_number(time) : INFINITY;
    return *time_us > 0 ? KW_OK : kw_csv_fail(csv, err, "time_us is \"%s\"; an ok row needs a positive number", time);
}

static kw_status read_rows(reader *r, kw_error *err)
{
    for (int rows = 0;; rows++) {
        char *cells[MAX_COLUMNS];
        int count;

        KW_TRY(kw_csv_read(&r->csv, cells, MAX_COLUMNS, &count, err));
        if (count == 0)
            return rows > 0 ? kw_text_status(&r->rows, err)
                            : kw_csv_fail(&r->csv, err, "%s", "no rows follow the header");
        if (count != r->axis_count + 2)
            return kw_csv_fail(&r->csv, err, "the header has %d cells, but this row has %d", r->axis_count + 2, count);
        if (rows == KW_RECORDING_MAX_ROWS)
            return kw_csv_fail(&r->csv, err, "the file has more than the limit of %d rows", KW_RECORDING_MAX_ROWS);

        row next = {.line = r->csv.line};
        for (int axis = 0; axis < r->axis_count; axis++)
            KW_TRY(read_value(&r->csv, &r->columns[axis], cells[axis], &next.ids.at[axis], err));
        KW_TRY(read_time(&r->csv, cells[count - 2], cells[count - 1], &next.time_us, err));
        kw_text_append(&r->rows, &next, sizeof next);
    }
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

    for (int i = 0; i < c->count; i++) {
        const spelling *value = &c->spellings[i];
        if (i == 0 || !axis->ordered || value->number != value[-1].number) {
            if (json_array_append_new(values, axis->ordered ? number_to_json(value->number) : json_string(value->text)))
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
        if (json_array_append_new(out->names, json_string(r->columns[axis].name)))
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
        r->csv.line = rows[i].line;
        if (earlier >= 0)
            return kw_csv_fail(&r->csv, err, "this variant is already on line %d; keep one row", rows[earlier].line);
        if (!kw_points_add(&out->rows, &point))
            return kw_fail_memory(err);
        out->times_us[i] = rows[i].time_us;
    }
    return KW_OK;
}

static kw_status parse(reader *r, const char *path, kw_text *text, kw_recording *out, kw_error *err)
{
    KW_TRY(kw_text_read_file(text, path, KW_RECORDING_MAX_BYTES, err));
    if (!kw_text_grow(text, 0)) /* an empty file has no buffer yet */
        return kw_fail_memory(err);
    KW_TRY(kw_csv_start(&r->csv, path, text->data, text->size, err));
    KW_TRY(read_header(r, err));
    KW_TRY(read_rows(r, err));
    KW_TRY(build_axes(r, out, err));
    return build_rows(r, out, err);
}

kw_status kw_recording_read(const char *path, kw_recording *out, kw_error *err)
{
    kw_text text = {0};

    *out = (kw_recording){0};
    reader *r = calloc(1, sizeof *r);
    if (!r)
        return kw_fail_memory(err);
    kw_status status = parse(r, path, &text, out, err);
    if (status != KW_OK)
        kw_recording_free(out);
    kw_text_free(&r->rows);
    kw_text_free(&text);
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
