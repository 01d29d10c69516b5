/* Element types. */
#ifndef KW_CORE_DTYPE_H
#define KW_CORE_DTYPE_H

#include <stdbool.h>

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

#endif
