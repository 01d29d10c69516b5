/* Writing a tensor as NumPy's .npy, which npy.c describes. */
#ifndef KW_TUNER_FORMATS_NPY_WRITER_H
#define KW_TUNER_FORMATS_NPY_WRITER_H

#include "core/dtype.h"
#include "core/error.h"

#include <stdint.h>

/* `elements` are in C order. A float of a type that NumPy lacks is written as the float32 of the same value. */
kw_status kw_npy_write(const char *path, const kw_dtype *type, int rank, const int64_t *extents, const void *elements,
                       kw_error *err);

#endif
