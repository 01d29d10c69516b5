#include "runtime/tensor_map.h"

#include "runtime/driver.h"

#include <inttypes.h>
#include <string.h>

_Static_assert(sizeof(CUtensorMap) == KW_TENSOR_MAP_BYTES, "the plan leaves this much room");

#define MOST_STRIDE_BYTES (INT64_C(1) << 40)

/* Copies need only the size. Reductions need the rest. */
static CUtensorMapDataType data_type(const kw_dtype *type)
{
    bool is_float = type->exponent_bits > 0;

    if (type->bytes == 1)
        return CU_TENSOR_MAP_DATA_TYPE_UINT8;
    if (type->bytes == 2 && is_float)
        return type->exponent_bits == 8 ? CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 : CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
    if (type->bytes == 2)
        return CU_TENSOR_MAP_DATA_TYPE_UINT16;
    if (is_float)
        return type->bytes == 4 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32 : CU_TENSOR_MAP_DATA_TYPE_FLOAT64;
    if (type->is_signed)
        return type->bytes == 4 ? CU_TENSOR_MAP_DATA_TYPE_INT32 : CU_TENSOR_MAP_DATA_TYPE_INT64;
    return type->bytes == 4 ? CU_TENSOR_MAP_DATA_TYPE_UINT32 : CU_TENSOR_MAP_DATA_TYPE_UINT64;
}

/* Both of the driver's enums count doublings from their least size, after 0 for none. */
static int doublings(int bytes, int least_bytes)
{
    return bytes < least_bytes ? 0 : 1 + __builtin_ctz((unsigned)(bytes / least_bytes));
}

/* In the driver's order, with the innermost axis first. */
typedef struct geometry {
    cuuint64_t extents[KW_MAX_MAP_RANK], stride_bytes[KW_MAX_MAP_RANK];
    cuuint32_t box[KW_MAX_MAP_RANK];
    bool is_empty;
} geometry;

static kw_status measure(const kw_tensor_map *map, const int64_t *symbols, geometry *out, kw_error *err)
{
    double reach_bytes = map->type->bytes;
    int64_t source_bytes = 0;

    out->is_empty = false;
    for (int axis = 0; axis < map->rank; axis++) {
        const int at = map->rank - 1 - axis;
        int64_t extent, stride;
        if (!kw_expr_evaluate(&map->extents[axis], symbols, &extent) || extent < 0 || extent > INT64_C(1) << 32)
            return kw_fail(err, KW_ERROR_INPUT, "its extent on axis %d is outside 0 to 2^32", axis);
        if (!kw_expr_evaluate(&map->strides[axis], symbols, &stride) || stride < 0 ||
            stride >= MOST_STRIDE_BYTES / map->type->bytes)
            return kw_fail(err, KW_ERROR_INPUT, "its stride on axis %d is negative, or 2^40 bytes or more", axis);
        out->extents[at] = (cuuint64_t)extent;
        out->stride_bytes[at] = (cuuint64_t)(stride * map->type->bytes);
        out->box[at] = map->box[axis];
        out->is_empty |= extent == 0;
        reach_bytes += (double)(extent - 1) * (double)out->stride_bytes[at];
    }
    if (map->is_view && !out->is_empty &&
        (!kw_expr_evaluate(&map->source_bytes, symbols, &source_bytes) || reach_bytes > (double)source_bytes))
        return kw_fail(err, KW_ERROR_INPUT, "it reaches over %.0f bytes, and its tensor has %" PRId64, reach_bytes,
                       source_bytes);
    return KW_OK;
}

kw_status kw_tensor_map_encode(const kw_tensor_map *map, uint64_t address, const int64_t *symbols, void *out,
                               kw_error *err)
{
    static const cuuint32_t every_element[KW_MAX_MAP_RANK] = {1, 1, 1, 1, 1};
    _Alignas(KW_TENSOR_MAP_BYTES) CUtensorMap encoded = {0};
    geometry g = {.is_empty = true};

    if (address)
        KW_TRY(measure(map, symbols, &g, err));
    if (!g.is_empty)
        KW_TRY(kw_cuda(kw_cu.TensorMapEncodeTiled(&encoded, data_type(map->type), (cuuint32_t)map->rank,
                                                  (void *)(uintptr_t)address, g.extents, g.stride_bytes + 1, g.box,
                                                  every_element, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                                  (CUtensorMapSwizzle)doublings(map->swizzle_bytes, 32),
                                                  (CUtensorMapL2promotion)doublings(map->l2_promotion_bytes, 64),
                                                  CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
                       "encode it", err));
    memcpy(out, &encoded, sizeof encoded);
    return KW_OK;
}
