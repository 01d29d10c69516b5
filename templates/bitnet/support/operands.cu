// The reference and the inputs of bit_linear_operands.
#include "plain.cuh"

using X = ${s.x_type};
using Y = ${s.y_type};
constexpr int OUTPUTS = ${s.outputs}, INPUTS = ${s.inputs}, PACKED_ROWS = cdiv(OUTPUTS, 4);

#include "tokens.cuh"

extern "C" __global__ void set_mean(float* mean) {
  if (mean) *mean = 0.016f;
}

extern "C" __global__ void plain_operands(const X* x, int tokens, const uint8_t* packed, const float* mean, Y* xq,
                                          Y* wq) {
  FOR_EACH(token, x ? tokens : 0) {
    const float top = largest_magnitude(x + token * INPUTS, INPUTS);
    for (int64_t i = token * INPUTS; i < (token + 1) * INPUTS; i++)
      xq[i] = Y(rintf(scaled_activation(x[i], top)) * token_scale(top));
  }
  FOR_EACH(i, packed ? (int64_t)OUTPUTS * INPUTS : 0) {
    const int64_t output = i / INPUTS, byte = packed[output % PACKED_ROWS * INPUTS + i % INPUTS];
    wq[i] = Y(((byte >> 2 * (output / PACKED_ROWS) & 3) - 1) * floored(*mean));
  }
}
