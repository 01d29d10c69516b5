#include "core/dtype.h"

#include "core/error.h"

#include <string.h>

const kw_dtype kw_dtypes[] = {
    {"f64", 8, 11, true}, {"f32", 4, 8, true}, {"f16", 2, 5, true}, {"bf16", 2, 8, true}, {"e4m3", 1, 4, true},
    {"i64", 8, 0, true},  {"i32", 4, 0, true}, {"i16", 2, 0, true}, {"i8", 1, 0, true},   {"u8", 1, 0, false},
};
const int kw_dtype_count = KW_COUNT(kw_dtypes);

const kw_dtype *kw_dtype_find(const char *name)
{
    for (int i = 0; name && i < kw_dtype_count; i++)
        if (strcmp(name, kw_dtypes[i].name) == 0)
            return &kw_dtypes[i];
    return NULL;
}
