// The rules are those that cuda.h gives for cuTensorMapEncodeTiled.
#include <cstring>

#include "stand_in.h"

static_assert(sizeof(HostTensorMap) <= sizeof(CUtensorMap));

CUresult cuTensorMapEncodeTiled(CUtensorMap* out, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* extents, const cuuint64_t* stride_bytes, const cuuint32_t* box,
                                const cuuint32_t*, CUtensorMapInterleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  static const unsigned sizes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2};
  if (!current_context()) return CUDA_ERROR_INVALID_CONTEXT;
  const unsigned row_bytes = box[0] * sizes[type];
  bool is_valid = reinterpret_cast<uintptr_t>(out) % 64 == 0 && reinterpret_cast<uintptr_t>(address) % 16 == 0 &&
                  rank >= 1 && rank <= 5 && row_bytes % 16 == 0 && (!swizzle || row_bytes <= 16u << swizzle);
  HostTensorMap map = {static_cast<const char*>(address), {}, {sizes[type]}, {}};
  for (unsigned axis = 0; is_valid && axis < rank; axis++) {
    map.extents[axis] = extents[axis], map.box[axis] = box[axis];
    if (axis > 0) map.stride_bytes[axis] = stride_bytes[axis - 1];
    is_valid = extents[axis] >= 1 && box[axis] >= 1 && box[axis] <= 256 && (!axis || map.stride_bytes[axis] % 16 == 0);
  }
  std::memcpy(out, &map, sizeof map);
  return is_valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
