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

// `load(first)` reads what `term(first, loaded)` needs for the octet from element `first` on, which may be past the end.
// DEPTH loads are in flight at once.
template <int64_t COUNT, int DEPTH, bool BACKWARDS, typename Load, typename Term>
KW_DEVICE void sum_by_blocks(float* block_sums, Load load, Term term) {
  constexpr int64_t STRIDE = 8 * SUM_LANES;
  constexpr int STEPS = (COUNT + STRIDE - 1) / STRIDE, ROUNDS = cdiv(STEPS, DEPTH), EACH = cdiv(STEPS, ROUNDS);
  const int own = 8 * (blockIdx.x * SUM_THREADS + threadIdx.x);
  float sum = 0;

#pragma unroll 1
  for (int round = 0; round < ROUNDS; round++) {
    const int64_t base = (BACKWARDS ? ROUNDS - 1 - round : round) * EACH * STRIDE + own;
    const auto first = [&](int i) { return base + (BACKWARDS ? EACH - 1 - i : i) * STRIDE; };
    decltype(load(0)) loaded[EACH];
#pragma unroll
    for (int i = 0; i < EACH; i++) loaded[i] = load(first(i));
#pragma unroll
    for (int i = 0; i < EACH; i++) sum = __fadd_rn(sum, term(first(i), loaded[i]));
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
