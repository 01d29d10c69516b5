#include "core/shape.h"

#include "core/json.h"
#include "core/names.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

kw_bounds kw_dim_bucket(const kw_dim *dim, int64_t value)
{
    int64_t below = -1, end = -1;

    value = kw_dim_round_up(dim, value);
    for (size_t i = 0; end < value && i < json_array_size(dim->edges); i++) {
        below = end;
        end = json_integer_value(json_array_get(dim->edges, i));
    }
    for (int64_t power = 1; end < value; power *= 2) {
        if (power > end) {
            below = end;
            end = power;
        }
    }
    return (kw_bounds){below < dim->min ? dim->min : kw_dim_round_up(dim, below + 1),
                       end > dim->max ? dim->max : kw_dim_round_down(dim, end)};
}

static json_t *choice_of(const kw_dim *dim, int64_t value)
{
    for (size_t i = 0; i < json_array_size(dim->choices); i++)
        if (kw_dim_choice_value(dim, i) == value)
            return json_array_get(dim->choices, i);
    return json_null();
}

static kw_status parse_choice(const kw_dim *dim, const char *text, int64_t *out, kw_error *err)
{
    kw_text all = {0};

    for (size_t i = 0; i < json_array_size(dim->choices); i++) {
        kw_text_printf(&all, "%s", i ? ", " : "");
        size_t start = all.size;
        kw_json_append_plain(&all, json_array_get(dim->choices, i));
        if (!all.failed && strcasecmp(text, all.data + start) == 0) {
            *out = kw_dim_choice_value(dim, i);
            kw_text_free(&all);
            return KW_OK;
        }
    }
    kw_error_set(err, KW_ERROR_INPUT, "%s=%.64s is not allowed: %s is one of %s", dim->name, text, dim->name,
                 kw_text_string(&all));
    kw_text_free(&all);
    return KW_ERROR_INPUT;
}

kw_status kw_dim_refuse(const kw_dim *dim, int64_t value, kw_error *err)
{
    if (value % dim->multiple_of)
        return kw_fail(err, KW_ERROR_INPUT, "%s=%" PRId64 " is not allowed: %s is a multiple of %" PRId64, dim->name,
                       value, dim->name, dim->multiple_of);
    return kw_fail(err, KW_ERROR_INPUT, "%s=%" PRId64 " is outside its limits: %s is from %" PRId64 " to %" PRId64,
                   dim->name, value, dim->name, dim->min, dim->max);
}

/* An end of a range is moved inwards by `round`, so that 1..512 means the multiples that lie there. */
static kw_status parse_number(const kw_dim *dim, const char *text, int64_t (*round)(const kw_dim *, int64_t),
                              int64_t *out, kw_error *err)
{
    if (!kw_integer_parse(text, out))
        return kw_fail(err, KW_ERROR_INPUT, "%s=%.64s is not a whole number", dim->name, text);
    if (round && *out >= 0 && *out < dim->max + dim->multiple_of)
        *out = round(dim, *out);
    return kw_dim_allows(dim, *out) ? KW_OK : kw_dim_refuse(dim, *out, err);
}

static kw_status parse_range(const kw_dim *dim, const char *text, const char *dots, kw_bounds *out, kw_error *err)
{
    char first[KW_NAME_BYTES];

    if (dim->kind != KW_DIM_BUCKET)
        return kw_fail(err, KW_ERROR_INPUT,
                       "%s=%.64s is not a whole number, and only a bucketed dimension takes a range", dim->name, text);
    if (dots == text || !dots[2] || snprintf(first, sizeof first, "%.*s", (int)(dots - text), text) >= KW_NAME_BYTES)
        return kw_fail(err, KW_ERROR_INPUT, "%s=%.64s is not a whole number, nor a range such as 1..256", dim->name,
                       text);
    KW_TRY(parse_number(dim, dots + 2, kw_dim_round_down, &out->max, err));
    KW_TRY(parse_number(dim, first, kw_dim_round_up, &out->min, err));
    if (out->min > out->max && dim->multiple_of > 1 && out->min - out->max == dim->multiple_of)
        return kw_fail(err, KW_ERROR_INPUT, "%s=%.64s holds no multiple of %" PRId64, dim->name, text,
                       dim->multiple_of);
    if (out->min > out->max)
        return kw_fail(err, KW_ERROR_INPUT, "%s=%.64s runs backwards; put the least value first", dim->name, text);
    return KW_OK;
}

kw_status kw_dim_parse(const kw_dim *dim, const char *text, kw_bounds *out, kw_error *err)
{
    const char *dots = strstr(text, "..");

    if (dots && dim->kind != KW_DIM_CHOICE)
        return parse_range(dim, text, dots, out, err);
    KW_TRY(dim->kind == KW_DIM_CHOICE ? parse_choice(dim, text, &out->max, err)
                                      : parse_number(dim, text, NULL, &out->max, err));
    out->min = out->max;
    return KW_OK;
}

kw_status kw_dim_leave_out(const kw_signature *signature, const kw_dim *dim, kw_shape_need need, kw_bounds *out,
                           kw_error *err)
{
    if (!dim->has_default && !(dim->kind == KW_DIM_FREE && need == KW_NEED_KEY))
        return kw_fail(err, KW_ERROR_INPUT, "%s needs a value for \"%s\", which has no default; add %s=N to the shape",
                       signature->name, dim->name, dim->name);
    out->min = out->max = dim->has_default ? dim->default_value : dim->min;
    return KW_OK;
}

/* Where one shape is wanted, the only range that means one is a whole bucket. */
static kw_status check_one_bucket(const kw_dim *dim, const char *text, kw_error *err)
{
    const char *dots = dim->kind == KW_DIM_BUCKET ? strstr(text, "..") : NULL;
    char spelt[48];
    int64_t last;

    if (!dots)
        return KW_OK;
    KW_TRY(parse_number(dim, dots + 2, NULL, &last, err));
    kw_bounds bucket = kw_dim_bucket(dim, last);
    snprintf(spelt, sizeof spelt, "%" PRId64 "..%" PRId64, bucket.min, bucket.max);
    if (strcmp(text, spelt) != 0)
        return kw_fail(err, KW_ERROR_INPUT, "%s=%.64s is not one bucket; give one value, or a bucket such as %s",
                       dim->name, text, spelt);
    return KW_OK;
}

/* Turns "8x16x2048" into pairs, in declared order. A multiplication sign or a star may stand for the x. */
static kw_status pair_in_order(const kw_signature *signature, const char *text, kw_pairs *out, kw_error *err)
{
    char *write = out->storage;

    out->count = 0;
    if (strnlen(text, sizeof out->storage) > KW_MAX_TYPED_BYTES)
        return kw_fail(err, KW_ERROR_INPUT, "the shape is longer than the limit of %d bytes", KW_MAX_TYPED_BYTES);
    for (const char *at = text;;) {
        if (out->count == signature->dim_count)
            return kw_fail(err, KW_ERROR_INPUT, "the shape \"%.200s\" has more values than the %d dimensions of %s",
                           text, signature->dim_count, signature->name);
        out->names[out->count] = signature->dims[out->count].name;
        out->values[out->count++] = write;

        at += strspn(at, KW_SPACES);
        size_t length = strcspn(at, KW_SPACES "xX*\xC3");
        memcpy(write, at, length);
        write[length] = '\0';
        write += length + 1;
        at += length + strspn(at + length, KW_SPACES);

        size_t sign = strncmp(at, "\xC3\x97", 2) == 0 ? 2 : *at && strchr("xX*", *at);
        if (length == 0 || (*at && !sign))
            return kw_fail(err, KW_ERROR_INPUT, "cannot read the shape \"%.200s\"; write name=value,name=value or 8x16",
                           text);
        if (!*at)
            return KW_OK;
        at += sign;
    }
}

static kw_status parse(const kw_signature *signature, const char *text, kw_shape_need need, bool one_bucket,
                       kw_span *out, kw_error *err)
{
    kw_pairs pairs;
    bool given[KW_MAX_DIMS] = {false};

    *out = (kw_span){0};
    if (strchr(text, '=') || !text[strspn(text, KW_SPACES)])
        KW_TRY(kw_pairs_parse(text, "shape", &pairs, err));
    else
        KW_TRY(pair_in_order(signature, text, &pairs, err));

    for (int i = 0; i < pairs.count; i++) {
        int at = kw_names_find(pairs.names[i], signature->symbols.names, signature->dim_count);
        if (at < 0)
            return kw_names_unknown(signature->name, "dimension", pairs.names[i], signature->symbols.names,
                                    signature->dim_count, err);
        if (one_bucket)
            KW_TRY(check_one_bucket(&signature->dims[at], pairs.values[i], err));
        KW_TRY(kw_dim_parse(&signature->dims[at], pairs.values[i], &out->dims[at], err));
        given[at] = true;
    }
    for (int i = 0; i < signature->dim_count; i++)
        if (!given[i])
            KW_TRY(kw_dim_leave_out(signature, &signature->dims[i], need, &out->dims[i], err));
    return KW_OK;
}

kw_status kw_span_parse(const kw_signature *signature, const char *text, kw_shape_need need, kw_span *out,
                        kw_error *err)
{
    return parse(signature, text, need, false, out, err);
}

kw_status kw_shape_parse(const kw_signature *signature, const char *text, kw_shape_need need, kw_shape *out,
                         kw_error *err)
{
    kw_span span;

    *out = (kw_shape){0};
    KW_TRY(parse(signature, text, need, true, &span, err));
    for (int i = 0; i < signature->dim_count; i++)
        out->values[i] = span.dims[i].max;
    return KW_OK;
}

void kw_shape_append(kw_text *text, const kw_signature *signature, const kw_shape *shape, kw_shape_form form)
{
    const char *separator = "";

    for (int i = 0; i < signature->dim_count; i++) {
        const kw_dim *dim = &signature->dims[i];
        int64_t value = shape->values[i];
        if ((dim->kind == KW_DIM_CHOICE && value == dim->default_value) ||
            (dim->kind == KW_DIM_FREE && form != KW_FORM_SHAPE) ||
            (dim->kind == KW_DIM_BUCKET && form == KW_FORM_SERIES))
            continue;

        kw_bounds bounds = {value, value};
        if (dim->kind == KW_DIM_BUCKET && form == KW_FORM_KEY)
            bounds = kw_dim_bucket(dim, value);
        kw_text_printf(text, "%s%s=", separator, dim->name);
        if (dim->kind == KW_DIM_CHOICE)
            kw_json_append_plain(text, choice_of(dim, value));
        else if (bounds.min == bounds.max)
            kw_text_printf(text, "%" PRId64, value);
        else
            kw_text_printf(text, "%" PRId64 "..%" PRId64, bounds.min, bounds.max);
        separator = ",";
    }
}

json_t *kw_shape_to_json(const kw_signature *signature, const kw_shape *shape)
{
    json_t *object = json_object();

    for (int i = 0; i < signature->dim_count; i++) {
        const kw_dim *dim = &signature->dims[i];
        int64_t value = shape->values[i];
        json_object_set_new(object, dim->name,
                            dim->kind == KW_DIM_CHOICE ? json_incref(choice_of(dim, value)) : json_integer(value));
    }
    return object;
}

kw_shape kw_shape_largest(const kw_signature *signature, const kw_shape *shape)
{
    kw_shape largest = *shape;

    for (int i = 0; i < signature->dim_count; i++)
        if (signature->dims[i].kind == KW_DIM_BUCKET)
            largest.values[i] = kw_dim_bucket(&signature->dims[i], shape->values[i]).max;
    return largest;
}

static int64_t last_in_bucket(const kw_dim *dim, kw_bounds range)
{
    int64_t end = dim->kind == KW_DIM_BUCKET ? kw_dim_bucket(dim, range.min).max : range.max;

    return end < range.max ? end : range.max;
}

kw_shape kw_span_first(const kw_signature *signature, const kw_span *span)
{
    kw_shape shape = {{0}};

    for (int i = 0; i < signature->dim_count; i++)
        shape.values[i] = last_in_bucket(&signature->dims[i], span->dims[i]);
    return shape;
}

bool kw_span_next(const kw_signature *signature, const kw_span *span, kw_shape *shape)
{
    for (int i = signature->dim_count - 1; i >= 0; i--) {
        kw_bounds rest = span->dims[i];
        bool has_more = shape->values[i] < rest.max;
        if (has_more)
            rest.min = shape->values[i] + 1;
        shape->values[i] = last_in_bucket(&signature->dims[i], rest);
        if (has_more)
            return true;
    }
    return false;
}

bool kw_shape_same_series(const kw_signature *signature, const kw_shape *a, const kw_shape *b)
{
    for (int i = 0; i < signature->dim_count; i++)
        if (!kw_dim_is_run_time(&signature->dims[i]) && a->values[i] != b->values[i])
            return false;
    return true;
}

double kw_shape_distance(const kw_signature *signature, const kw_shape *a, const kw_shape *b)
{
    double distance = 0;

    for (int i = 0; i < signature->dim_count; i++) {
        if (signature->dims[i].kind == KW_DIM_CHOICE)
            distance += a->values[i] != b->values[i];
        else if (signature->dims[i].kind != KW_DIM_FREE)
            distance += fabs(log2(fmax((double)a->values[i], 1) / fmax((double)b->values[i], 1)));
    }
    return distance;
}
