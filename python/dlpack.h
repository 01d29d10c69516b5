/* The part of DLPack 1's binary interface that this extension reads. */
#ifndef KW_PYTHON_DLPACK_H
#define KW_PYTHON_DLPACK_H

#include <stdint.h>

typedef struct dl_tensor {
    void *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
    int64_t *extents;
    int64_t *strides; /* in elements; NULL means contiguous */
    uint64_t byte_offset;
} dl_tensor;

/* What a type's __dlpack_c_exchange_api__ capsule points at: the way to read an array without making an object. */
typedef struct dl_exchange {
    uint32_t major, minor;
    const void *older;
    const void *allocate, *export_owned, *import_owned;
    int (*view)(void *array, dl_tensor *out); /* may be NULL */
} dl_exchange;

#endif
