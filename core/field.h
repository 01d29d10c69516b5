/* One value that a plan hands to the code: a parameter, a member of a struct, or a __constant__ variable. */
#ifndef KW_CORE_FIELD_H
#define KW_CORE_FIELD_H

#include "core/signature.h"

enum {
    KW_MAX_MAP_RANK = 5,
    KW_TENSOR_MAP_BYTES = 128,
    KW_MAX_PARAM_BYTES = 4096 /* of all of a launch's parameters together */
};

/* What a tensor map describes. The outermost axis comes first, and strides are in elements. */
typedef struct kw_tensor_map {
    const kw_dtype *type;
    int rank;
    kw_expr extents[KW_MAX_MAP_RANK], strides[KW_MAX_MAP_RANK];
    unsigned box[KW_MAX_MAP_RANK];
    int swizzle_bytes, l2_promotion_bytes;
    bool is_view;         /* its extents are the script's own, */
    kw_expr source_bytes; /* and must stay within so many bytes */
} kw_tensor_map;

typedef enum kw_field_kind {
    KW_FIELD_ARGUMENT, /* a tensor's address or a scalar's value */
    KW_FIELD_REGION,   /* the address of a region of the workspace */
    KW_FIELD_NUMBER    /* an expression. A float is a constant that holds its bits */
} kw_field_kind;

typedef struct kw_field {
    kw_field_kind kind;
    int position; /* of the argument or the region */
    int param;    /* that it is, or is a member of */
    int offset, bytes;
    kw_expr value;
    int64_t least, most; /* that a number may be */
    kw_tensor_map *map;  /* if set, the code gets this map of the address in its place */
} kw_field;

/* What a field may refer to. */
typedef struct kw_field_scope {
    const kw_signature *signature;
    int region_count;
} kw_field_scope;

/* `slot` is its entry in the plan's linkage, or NULL. Free `out` after a failure too. */
kw_status kw_field_parse(json_t *json, const json_t *slot, kw_field_scope scope, kw_field *out, kw_error *err);
void kw_field_free(kw_field *field);

#define kw_fail_plan(err, why)                                                                                         \
    kw_fail(err, KW_ERROR_SCRIPT, "the launch plan is malformed, or from a newer release: %s", why)

#endif
