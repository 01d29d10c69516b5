// The float operands of a BitNet layer's two backward products: x and w as the forward pass saw them, which is each
// code times its scale. Either may be absent.
//
//   the first blocks   a team quantizes one token again
//   the others         a thread unpacks eight bytes, into eight weights of each band
#include "common/launch.cuh"
#include "rows.cuh"

using X = ${s.x_type};
using Y = ${s.y_type};
using Count = ${c.count_type};
constexpr int INPUTS = ${s.inputs}, LANES = ${c.lanes}, THREADS = ${c.threads};
constexpr Count COUNT = ${s.outputs * s.inputs}, BAND = ${c.band};
constexpr bool HAS_X = ${s.x}, HAS_W = ${s.packed};

KW_DEVICE void requantize(const X* x, int tokens, Y* xq) {
  using Token = Row<X, INPUTS, LANES>;
  const TeamRow<LANES, THREADS> token(blockIdx.x, tokens);
  const Token row(x, token.index, l2_policy<Token::HELD>());
  const ActivationRule rule(row.top<THREADS>());
  if (!token.is_real) return;

  xq += token.index * INPUTS;
  row.each_step([&](int step, const Octet<X>& values) {
    float results[8];
#pragma unroll
    for (int i = 0; i < 8; i++) results[i] = rounded(rule.scaled(values[i])) * rule.scale;
    Octet<Y>::of(results).store<Token::WHOLE>(xq + row.column(step), row.room(step));
  });
}

KW_DEVICE void unpack(const uint8_t* packed, const float* mean, uint32_t block, Y* wq) {
  constexpr bool WHOLE = COUNT % 8 == 0 && BAND % 8 == 0;
  const Count first = 8 * ((Count)block * THREADS + threadIdx.x);
  const uint2 bytes = load_bytes<WHOLE>(packed + first, BAND - first);
  const float scale = at_least_the_least(*mean);

#pragma unroll
  for (int band = 0; band < 4; band++) {
    float results[8];
#pragma unroll
    for (int j = 0; j < 8; j++) {
      const uint32_t four = (j < 4 ? bytes.x : bytes.y) >> 2 * band & 0x03030303;
      const float raised = __uint_as_float(__byte_perm(four, __float_as_uint(ROUNDER), 0x7650 + j % 4));
      results[j] = (raised - (ROUNDER + 1)) * scale;
    }
    Octet<Y>::of(results).store<WHOLE>(wq + band * BAND + first, min(BAND, COUNT - band * BAND) - first);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    bit_linear_operands(const X* x, int tokens, int x_blocks, const uint8_t* packed, const float* mean, Y* xq, Y* wq) {
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (HAS_X && blockIdx.x < x_blocks)
    requantize(x, tokens, xq);
  else if (HAS_W)
    unpack(packed, mean, blockIdx.x - x_blocks, wq);
}
