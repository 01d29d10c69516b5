// RoPE's reference: a block for each head, and a thread for each value.
#include "common/floats.cuh"

using Value = ${s.dtype};
using Angle = ${s.angle_type};

extern "C" __global__ void rope_reference(const Value* x, int64_t x_token, int64_t x_head, const Angle* cos,
                                          int64_t cos_token, const Angle* sin, int64_t sin_token, Value* out, int,
                                          int heads) {
  const int64_t vector = blockIdx.x, token = vector / heads;
  const Value* head = x + token * x_token + vector % heads * x_head;
  const int i = threadIdx.x, step = ${s.interleaved} ? 1 : 32, pair = ${s.interleaved} ? i / 2 : i % 32;
  float value = head[i];
  if (i < 64) {
    const float crossed = (float)head[i ^ step] * (float)sin[token * sin_token + pair];
    value = fmaf(value, cos[token * cos_token + pair], i & step ? crossed : -crossed);
  }
  out[vector * blockDim.x + i] = Value(value);
}
