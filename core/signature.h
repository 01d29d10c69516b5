/* A kernel's dimensions, arguments and parameters: all that a caller needs of it. docs/database.md gives the JSON. */
#ifndef KW_CORE_SIGNATURE_H
#define KW_CORE_SIGNATURE_H

#include "core/dtype.h"
#include "core/expr.h"
#include "core/space.h"

enum {
    KW_MAX_DIMS = 24,
    KW_MAX_ARGS = 24,
    KW_MAX_RANK = 6
};

typedef enum kw_dim_kind {
    KW_DIM_FIXED,  /* compiled in */
    KW_DIM_CHOICE, /* compiled in; one of a list, whose first entry is the default */
    KW_DIM_BUCKET, /* passed at launch, tuned for each bucket */
    KW_DIM_FREE    /* passed at launch, not in the key */
} kw_dim_kind;

/* A choice among whole numbers has the number as its value; any other choice has its position in the list. */
typedef struct kw_dim {
    const char *name;
    kw_dim_kind kind;
    int64_t min, max;
    int64_t multiple_of; /* 1 unless stated; it divides min, max, the default and every edge */
    bool has_default;
    int64_t default_value;
    const json_t *choices; /* an array, for a choice */
    const json_t *edges;   /* ascending last values of the first buckets; later ones end at powers of two */
} kw_dim;

typedef enum kw_role {
    KW_ROLE_INPUT,
    KW_ROLE_OUTPUT,
    KW_ROLE_INOUT,
    KW_ROLE_SCALAR
} kw_role;

/* What the tuner needs to make realistic inputs. */
typedef struct kw_argument_hints {
    bool shared;          /* one copy serves every rotation, as a cache does */
    bool steers;          /* its values decide how much work there is, and where */
    int pages_dim;        /* where its values point into pages, the dimension that counts those; otherwise -1 */
    kw_expr page_entries; /* and the entries in each page */
} kw_argument_hints;

/* A scalar's default, or else the example that the tuner passes. */
typedef struct kw_scalar_value {
    bool is_default;
    int64_t integer;
    double real;
} kw_scalar_value;

typedef struct kw_argument {
    const char *name;
    kw_role role;
    const kw_dtype *type; /* NULL when a choice gives it */
    int type_dim;
    int present_dim; /* for an optional argument, the choice that says whether it is passed; otherwise -1 */
    int rank;
    kw_expr extents[KW_MAX_RANK];
    int stride_count; /* this many leading axes take the caller's strides, as symbols from first_stride on */
    int first_stride;
    int align_bytes;
    kw_scalar_value scalar;
    kw_argument_hints hints;
} kw_argument;

/* Symbols are the dimensions, in order, then the strides, then "rotation", which input generators may read. */
typedef struct kw_signature {
    const char *name;
    bool borrows; /* false when another bucket's winner can be far slower than the default variant */
    int dim_count, arg_count;
    kw_dim dims[KW_MAX_DIMS];
    kw_argument args[KW_MAX_ARGS];
    kw_symbols symbols;
    kw_space space;
    json_t *json; /* owns every string above */
} kw_signature;

/* As scripts spell them, by kw_dim_kind and by kw_role. */
extern const char *const kw_dim_kind_names[KW_DIM_FREE + 1];
extern const char *const kw_role_names[KW_ROLE_SCALAR + 1];

/* Keeps a reference to `json`. */
kw_status kw_signature_parse(json_t *json, kw_signature **out, kw_error *err);
void kw_signature_free(kw_signature *signature);

/* The position of an argument, or -1. */
int kw_signature_find_arg(const kw_signature *signature, const char *name);

static inline bool kw_dim_is_run_time(const kw_dim *dim)
{
    return dim->kind == KW_DIM_BUCKET || dim->kind == KW_DIM_FREE;
}

/* The nearest allowed values, for one from 0 to the dimension's max. */
static inline int64_t kw_dim_round_down(const kw_dim *dim, int64_t value)
{
    return value - value % dim->multiple_of;
}

static inline int64_t kw_dim_round_up(const kw_dim *dim, int64_t value)
{
    return kw_dim_round_down(dim, value + dim->multiple_of - 1);
}

static inline bool kw_argument_is_present(const kw_argument *arg, const int64_t *values)
{
    return arg->present_dim < 0 || values[arg->present_dim] != 0;
}

/* The alignment in elements. Where the type is a choice, an element may be wider than the declared alignment. */
static inline int kw_argument_stride_unit(const kw_argument *arg, const kw_dtype *type)
{
    return arg->align_bytes > type->bytes ? arg->align_bytes / type->bytes : 1;
}

static inline bool kw_argument_is_written(const kw_argument *arg)
{
    return arg->role == KW_ROLE_OUTPUT || arg->role == KW_ROLE_INOUT;
}

int64_t kw_dim_choice_value(const kw_dim *dim, size_t position);
const kw_dtype *kw_argument_type(const kw_signature *signature, const kw_argument *arg, const int64_t *values);

/* Evaluates a tensor's extents, and their product. */
kw_status kw_argument_extents(const kw_argument *arg, const int64_t *values, int64_t *extents, int64_t *elements,
                              kw_error *err);

#endif
