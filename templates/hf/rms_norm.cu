// Divides each row by the root of its mean square plus epsilon, and multiplies it by the weight, in float32, rounding
// once. A block takes a row, and holds it in registers, eight neighbours at a time.
#include "common/floats.cuh"
#include "common/launch.cuh"
#include "common/reduce.cuh"

using Value = ${s.dtype};
constexpr int THREADS = ${c.threads}, OCTETS = ${c.octets};

KW_DEVICE int column_of(int octet) { return 8 * (octet * THREADS + threadIdx.x); }

extern "C" __global__ void __launch_bounds__(THREADS)
    rms_norm(const Value* x, int64_t x_token, const Value* weight, float epsilon, Value* out, int width) {
  const int64_t token = blockIdx.x;
  const uint64_t policy = l2_policy<false>();
  wait_for_previous_kernel();
  let_next_kernel_start();

  Octet<Value> values[OCTETS], weights[OCTETS];
#pragma unroll
  for (int i = 0; i < OCTETS; i++) {
    values[i] = Octet<Value>::load<true>(x + token * x_token + column_of(i), width - column_of(i), policy);
    weights[i] = Octet<Value>::load<true>(weight + column_of(i), width - column_of(i), policy);
  }

  float squares = 0;
#pragma unroll
  for (int i = 0; i < 8 * OCTETS; i++) squares = fmaf(values[i / 8][i % 8], values[i / 8][i % 8], squares);
  const float scale = rsqrtf(team_sum<THREADS, THREADS>(squares) / width + epsilon);

#pragma unroll
  for (int i = 0; i < OCTETS; i++) {
    float scaled[8];
#pragma unroll
    for (int j = 0; j < 8; j++) scaled[j] = values[i][j] * scale * weights[i][j];
    Octet<Value>::of(scaled).store<true>(out + token * width + column_of(i), width - column_of(i));
  }
}
