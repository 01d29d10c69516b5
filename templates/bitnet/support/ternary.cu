// The reference and the hard inputs of ternary_linear and bit_linear_forward, and a probe of the memory's speed.
#include "common/launch.cuh"
#include "plain.cuh"

using X = ${s.x_type};
using Y = ${s.y_type};
using Bias = ${s.bias_type};
constexpr int OUTPUTS = ${s.outputs}, INPUTS = ${s.inputs}, PACKED_ROWS = cdiv(OUTPUTS, 4);

#include "tokens.cuh"

//% if c.weights then
using W = ${s.w_type};
constexpr int BANDS = 4;
#include "weights.cuh"
//% end

// A warp takes one packed row for one token.
extern "C" __global__ void plain_product(const signed char* codes, const float* scales, int tokens,
                                         const uint8_t* packed, const float* scale, const Bias* bias, Y* y) {
  FOR_EACH(thread, 32ll * tokens * PACKED_ROWS) {
    const int64_t token = thread / 32 / PACKED_ROWS, row = thread / 32 % PACKED_ROWS;
    int sums[4] = {};
    for (int i = thread % 32; i < INPUTS; i += 32)
      for (int band = 0; band < 4; band++)
        sums[band] += ((packed[row * INPUTS + i] >> 2 * band & 3) - 1) * codes[token * INPUTS + i];
    for (int band = 0; band < 4; band++) {
      const int sum = __reduce_add_sync(ALL_LANES, sums[band]), output = band * PACKED_ROWS + row;
      if (thread % 32 == 0 && output < OUTPUTS)
        y[token * OUTPUTS + output] = Y(fmaf(sum, scales[token] * *scale, bias ? (float)bias[output] : 0));
    }
  }
}

// The largest sums that there can be.
extern "C" __global__ void saturate(X* x, int tokens, uint8_t* packed) {
  FOR_EACH(i, (int64_t)tokens * INPUTS) x[i] = X(i / INPUTS % 2 ? 1.0f / 1024 : -1.0f / 1024);
  FOR_EACH(i, (int64_t)PACKED_ROWS * INPUTS) packed[i] = i / INPUTS % 2 ? 0 : 0xff;
}

// Reads each weight once and computes nothing.
extern "C" __global__ void read_weights(const uint4* packed, uint32_t* never_written) {
  const int64_t first = 4ll * blockIdx.x * blockDim.x + threadIdx.x;
  uint4 read[4];
  wait_for_previous_kernel();
  let_next_kernel_start();
  for (int i = 0; i < 4; i++) {
    const int64_t at = first + i * blockDim.x;
    read[i] = load_once_if(at < (int64_t)PACKED_ROWS * INPUTS / 16, packed + at, l2_policy<true>());
  }
  uint32_t folded = 0;
  for (const uint4& v : read) folded ^= v.x ^ v.y ^ v.z ^ v.w;
  if (folded == 0x9e3779b9u) *never_written = folded;  // keeps the compiler from dropping the reads
}
