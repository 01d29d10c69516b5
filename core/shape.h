/* Shapes, as people type them, and the keys that they fall under. */
#ifndef KW_CORE_SHAPE_H
#define KW_CORE_SHAPE_H

#include "core/signature.h"
#include "core/text.h"

/* A value for each of a signature's symbols. Parsing fills in the dimensions and leaves the rest 0. */
typedef struct kw_shape {
    int64_t values[KW_MAX_SYMBOLS];
} kw_shape;

typedef struct kw_bounds {
    int64_t min, max;
} kw_bounds;

/* Many shapes at once: a range for each bucketed dimension, and one value for each of the others. */
typedef struct kw_span {
    kw_bounds dims[KW_MAX_DIMS];
} kw_span;

typedef enum kw_shape_need {
    KW_NEED_ALL, /* every dimension without a default must be given */
    KW_NEED_KEY  /* free dimensions may be left out, and then take their least value */
} kw_shape_need;

typedef enum kw_shape_form {
    KW_FORM_SHAPE, /* every dimension, except choices at their default */
    KW_FORM_KEY,   /* the same with buckets' bounds, and without free dimensions */
    KW_FORM_SERIES /* compiled-in dimensions alone: keys of one series can run each other's variants */
} kw_shape_form;

/* Reads "tokens=8, heads=16", "8x16x2048", or a key, whose bucket "5..8" stands for its last value. */
kw_status kw_shape_parse(const kw_signature *signature, const char *text, kw_shape_need need, kw_shape *out,
                         kw_error *err);
/* The same, where a bucketed dimension may have any range: "tokens=1..256". */
kw_status kw_span_parse(const kw_signature *signature, const char *text, kw_shape_need need, kw_span *out,
                        kw_error *err);
/* One dimension of a span: from its text, or for when it is left out. */
kw_status kw_dim_parse(const kw_dim *dim, const char *text, kw_bounds *out, kw_error *err);
kw_status kw_dim_leave_out(const kw_signature *signature, const kw_dim *dim, kw_shape_need need, kw_bounds *out,
                           kw_error *err);

void kw_shape_append(kw_text *text, const kw_signature *signature, const kw_shape *shape, kw_shape_form form);

/* An object of every dimension's value, with choices spelt as the script spells them. */
json_t *kw_shape_to_json(const kw_signature *signature, const kw_shape *shape);

/* For a dimension that is not a choice: whether it can have this value, and the reason when it cannot. */
static inline bool kw_dim_allows(const kw_dim *dim, int64_t value)
{
    return value >= dim->min && value <= dim->max && (dim->multiple_of < 2 || value % dim->multiple_of == 0);
}
__attribute__((cold)) kw_status kw_dim_refuse(const kw_dim *dim, int64_t value, kw_error *err);

/* The bucket that holds `value`, or the next allowed one. Its bounds are allowed values. */
kw_bounds kw_dim_bucket(const kw_dim *dim, int64_t value);

/* The same shape with each bucketed dimension at the end of its bucket. */
kw_shape kw_shape_largest(const kw_signature *signature, const kw_shape *shape);

/* One shape in each bucket that a span touches: the span's last value there. The last dimension changes fastest. */
kw_shape kw_span_first(const kw_signature *signature, const kw_span *span);
bool kw_span_next(const kw_signature *signature, const kw_span *span, kw_shape *shape);

/* Whether two shapes have the same compiled-in dimensions, so that each can run the other's variants. */
bool kw_shape_same_series(const kw_signature *signature, const kw_shape *a, const kw_shape *b);

/* How far apart two shapes are, in doublings; a choice that differs counts as one. Free dimensions do not count. */
double kw_shape_distance(const kw_signature *signature, const kw_shape *a, const kw_shape *b);

#endif
