// Quantizes each head of the indexer's queries, and folds its scale into its weight. That is sound because a positive
// factor passes through relu.
#include "common/launch.cuh"
#include "quantize.cuh"

using Query = ${s.dtype};
constexpr int HEADS = ${s.heads}, THREADS = ${v.threads}, EACH = ${v.each};
constexpr bool HAS_WEIGHTS = ${s.weights};

extern "C" __global__ void __launch_bounds__(THREADS)
    quantize_indexer_queries(const Query* q, int64_t q_token, int64_t q_head, const ${s.weight_type}* weights,
                             int64_t weights_token, float scale, uint2* codes, float* folded, int vectors) {
  constexpr int AT_ONCE = THREADS / LANES;
  const uint32_t first = blockIdx.x * (AT_ONCE * EACH) + threadIdx.x / LANES, lane = threadIdx.x % LANES;
  wait_for_previous_kernel();
  let_next_kernel_start();

  Octet<Query> values[EACH];
  ${s.weight_type} weight[EACH] = {};
#pragma unroll
  for (int i = 0; i < EACH; i++) {
    const uint32_t vector = first + i * AT_ONCE, token = vector / HEADS, head = vector % HEADS;
    values[i] = load_own_values(q + token * q_token + head * q_head, vector < vectors);
    if (HAS_WEIGHTS && vector < vectors) weight[i] = weights[token * weights_token + head];
  }
#pragma unroll
  for (int i = 0; i < EACH; i++) {
    const uint32_t vector = first + i * AT_ONCE;
    const Quantized head = quantize<${s.power_of_two}>(values[i]);
    if (vector >= vectors) continue;
    codes[(uint64_t)vector * LANES + lane] = head.codes;
    if (lane == 0) folded[vector] = (HAS_WEIGHTS ? weight[i] * head.scale : head.scale) * scale;
  }
}
