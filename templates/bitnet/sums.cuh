// A sum over a whole matrix, in an order that depends on its size alone: not on the variant, nor on the GPU.
//
// The matrix is dealt in octets to SUM_LANES lanes. Each lane adds up its own, one after another, and the lanes' sums
// are added in pairs of neighbours, pairs of pairs, and so on. One kernel goes as far as a sum for each of its blocks,
// and every warp of the next finishes the job for itself.
#pragma once
#include "common/floats.cuh"
#include "common/reduce.cuh"

constexpr int SUM_THREADS = 512, MOST_SUM_BLOCKS = 256, SUM_LANES = SUM_THREADS * MOST_SUM_BLOCKS;

KW_DEVICE float pairwise_sum(const float (&v)[8]) {
  return ((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7]));
}

// `load(step, first)` reads what `term(first, loaded)` needs for the octet from `first` on, or nothing past the end.
// A lane works on DEPTH octets while the next DEPTH are on their way. `make_term` gives `term` once the first
// loads are, so that it may wait for memory itself.
template <typename Count, Count COUNT, int DEPTH, bool BACKWARDS, typename Load, typename MakeTerm>
KW_DEVICE void sum_by_blocks(float* block_sums, Load load, MakeTerm make_term) {
  constexpr int STRIDE = 8 * SUM_LANES, STEPS = (COUNT + STRIDE - 1) / STRIDE;
  const int own = 8 * (blockIdx.x * SUM_THREADS + threadIdx.x);
  const auto first = [&](int step) -> Count {
    return step < STEPS ? (int64_t)(BACKWARDS ? STEPS - 1 - step : step) * STRIDE + own : COUNT;
  };
  decltype(load(0, 0)) current[DEPTH], next[DEPTH];
  float sum = 0;

#pragma unroll
  for (int i = 0; i < DEPTH; i++) next[i] = load(i, first(i));
  const auto term = make_term();
#pragma unroll 1
  for (int step = 0; step < STEPS; step += DEPTH) {
#pragma unroll
    for (int i = 0; i < DEPTH; i++) current[i] = next[i], next[i] = load(step + DEPTH + i, first(step + DEPTH + i));
#pragma unroll
    for (int i = 0; i < DEPTH; i++)  // the branch also keeps the assembler from sinking the loads into the arithmetic
      if (first(step + i) < COUNT) sum = __fadd_rn(sum, term(first(step + i), current[i]));
  }
  sum = team_sum<SUM_THREADS, SUM_THREADS>(sum);
  if (threadIdx.x == 0) block_sums[blockIdx.x] = sum;
}

// For a whole warp. There is room for MOST_SUM_BLOCKS sums, though a small matrix has fewer.
template <int64_t COUNT>
KW_DEVICE float mean_of_blocks(const float* block_sums) {
  constexpr int BLOCKS = COUNT < 8 * SUM_LANES ? cdiv(COUNT, 8 * SUM_THREADS) : MOST_SUM_BLOCKS;
  const int first = threadIdx.x % 32 * 8;
  const uint4* own = reinterpret_cast<const uint4*>(block_sums + first);
  const uint4 low = load_global(own), high = load_global(own + 1);
  const uint32_t bits[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
  float sums[8];
#pragma unroll
  for (int i = 0; i < 8; i++) sums[i] = first + i < BLOCKS ? __uint_as_float(bits[i]) : 0;
  return __fdiv_rn(team_sum<32, 32>(pairwise_sum(sums)), (float)COUNT);
}
