// SwiGLU's reference, one value at a time.
#include "common/floats.cuh"

using Value = ${s.dtype};

extern "C" __global__ void swiglu_reference(const Value* gate, const Value* up, Value* out, int64_t count) {
  for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    const float x = gate[i], silu = Value(x / (1 + expf(-x)));
    out[i] = Value(silu * up[i]);
  }
}
