/* Whether the code's type can take a value that a plan passes. generator/lua/passing.lua describes the value. */
#ifndef KW_GENERATOR_PASSING_H
#define KW_GENERATOR_PASSING_H

#include "core/json.h"

#include <stdint.h>

/* As templates/tuner/linkage.cuh numbers them. That of an array is its innermost element's. */
typedef enum kw_code_kind {
    KW_CODE_OTHER,
    KW_CODE_POINTER,
    KW_CODE_SIGNED,
    KW_CODE_UNSIGNED,
    KW_CODE_FLOAT,
    KW_CODE_BOOL,
    KW_CODE_BFLOAT /* only as a pointee */
} kw_code_kind;

/* What the compiler says of a parameter, a member or a variable. */
typedef struct kw_code_type {
    int64_t offset;
    kw_code_kind kind;
    int64_t bytes, element_bytes;
    int64_t extent;  /* 0 unless it is an array */
    int64_t pointee; /* 8 times its bytes plus its kind, or 0 if that says nothing */
} kw_code_type;

/* The message goes on from the name of what has the type: "is a float, but the plan passes ...". */
kw_status kw_passing_check(const json_t *check, const kw_code_type *type, bool is_variable, kw_error *err);

/* The name of the type that a tensor is read as, if that is likely a mistake; or NULL. It may be meant, so it warns. */
const char *kw_passing_doubt(const json_t *check, const kw_code_type *type);

/* The value's entry in the plan's linkage, or NULL where the plan says enough by itself. */
json_t *kw_passing_slot(const json_t *check, const kw_code_type *type);

#endif
