#include "core/dtype.h"

#include "core/error.h"

#include <string.h>

const kw_dtype kw_dtypes[] = {
    {"f64", 8, 11, true, false}, {"f32", 4, 8, true, false},  {"f16", 2, 5, true, false},   {"bf16", 2, 8, true, false},
    {"e4m3", 1, 4, true, false}, {"e5m2", 1, 5, true, false}, {"e8m0", 1, 8, false, false}, {"i64", 8, 0, true, false},
    {"i32", 4, 0, true, false},  {"i16", 2, 0, true, false},  {"i8", 1, 0, true, false},    {"u64", 8, 0, false, false},
    {"u32", 4, 0, false, false}, {"u16", 2, 0, false, false}, {"u8", 1, 0, false, false},   {"bool", 1, 0, false, true},
};
const int kw_dtype_count = KW_COUNT(kw_dtypes);

const kw_dtype *kw_dtype_find(const char *name)
{
    for (int i = 0; name && i < kw_dtype_count; i++)
        if (strcmp(name, kw_dtypes[i].name) == 0)
            return &kw_dtypes[i];
    return NULL;
}
