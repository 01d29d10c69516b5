/* An integer tensor read from a .npy or safetensors file. */
#ifndef KW_TUNER_FORMATS_ARRAY_H
#define KW_TUNER_FORMATS_ARRAY_H

#include "core/error.h"

#include <stddef.h>
#include <stdint.h>

enum {
    KW_ARRAY_MAX_RANK = 8,
    KW_ARRAY_MAX_COUNT = 1 << 27 /* bounds the product of the extents other than 0, so no partial product overflows */
};

typedef struct kw_array {
    int rank;
    int64_t extents[KW_ARRAY_MAX_RANK];
    size_t count;
    int64_t *values; /* C order */
} kw_array;

/* `spec` is FILE or FILE:name, and the file's first bytes decide its format. A missing, damaged or unsuitable file
 * is KW_ERROR_INPUT. On failure *out is all zeros; on success `values` is never NULL. */
kw_status kw_array_read(const char *spec, kw_array *out, kw_error *err);
void kw_array_free(kw_array *array);

#endif
