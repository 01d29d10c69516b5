/* Element types. */
#ifndef KW_CORE_DTYPE_H
#define KW_CORE_DTYPE_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct kw_dtype {
    const char *name;
    int bytes;
    int exponent_bits; /* 0 for an integer */
    bool is_signed;
    bool is_bool; /* holds only 0 and 1 */
} kw_dtype;

extern const kw_dtype kw_dtypes[];
extern const int kw_dtype_count;

/* NULL for an unknown name, or for NULL. */
const kw_dtype *kw_dtype_find(const char *name);

/* A scalar as a kernel receives it. False when an integer does not fit its type; a u64 takes any 64 bits. */
static inline bool kw_scalar_bits(const kw_dtype *type, int64_t integer, double real, uint64_t *out)
{
    float single = (float)real;

    *out = 0;
    if (type->exponent_bits == 0)
        *out = (uint64_t)integer;
    else if (type->bytes == sizeof single)
        memcpy(out, &single, sizeof single);
    else
        memcpy(out, &real, sizeof real);
    if (type->exponent_bits > 0 || type->bytes == 8)
        return true;
    return type->is_bool ? *out <= 1 : type->is_signed ? integer == (int32_t)integer : *out <= UINT32_MAX;
}

#endif
