// Ternary codes and their one scale, in two passes over the matrix: its mean magnitude, then the codes.
//
// With one band, a byte is a code. With four, the matrix is cut into four bands of rows, and bit pair b of a byte holds
// one more than the code from band b. The first pass asks L2 to keep only what is from FIRST_KEPT on, since it cannot
// hold more. The second runs backwards, to meet that first.
#pragma once
#include "common/launch.cuh"
#include "rules.cuh"
#include "sums.cuh"

KW_DEVICE float sum_of_magnitudes(const Octet<W>& values) {
  float magnitudes[8];
#pragma unroll
  for (int i = 0; i < 8; i++) magnitudes[i] = fabsf(values[i]);
  return pairwise_sum(magnitudes);
}

extern "C" __global__ void __launch_bounds__(SUM_THREADS, 2) sum_magnitudes(const W* w, float* block_sums) {
  constexpr bool WHOLE = COUNT % 8 == 0;
  const auto load = [=](int step, Count first) {
    const bool is_kept = step >= FIRST_KEPT / (8 * SUM_LANES);
    return Octet<W>::load<WHOLE>(w + first, COUNT - first, is_kept ? l2_policy<false>() : l2_policy<true>());
  };
  const auto make_term = [] { return [](Count, const Octet<W>& values) { return sum_of_magnitudes(values); }; };

  wait_for_previous_kernel();
  let_next_kernel_start();
  sum_by_blocks<Count, COUNT, SUM_DEPTH, false>(block_sums, load, make_term);
}

KW_DEVICE uint2 encode(const Octet<W> (&bands)[BANDS], const WeightRule& rule) {
  uint32_t words[8];
#pragma unroll
  for (int i = 0; i < 8; i++) {
    words[i] = BANDS == 1 ? 0 : 0b01010101;
#pragma unroll
    for (int band = 0; band < BANDS; band++) words[i] += rule.code(bands[band][i]) << 2 * band;
  }
  return low_bytes(words);
}

// One of CODE_BLOCKS blocks. A thread takes CODE_DEPTH octets of each band. Returns the mean magnitude.
KW_DEVICE float write_weight_codes(const W* w, const float* block_sums, uint32_t block, uint8_t* codes) {
  constexpr bool WHOLE = COUNT % 8 == 0 && BAND % 8 == 0;
  const Count base = 8 * ((Count)(CODE_BLOCKS - 1 - block) * (CODE_DEPTH * CODE_THREADS) + (int)threadIdx.x);
  Octet<W> values[CODE_DEPTH][BANDS];
#pragma unroll
  for (int i = 0; i < CODE_DEPTH; i++) {
    const Count first = base + 8 * CODE_THREADS * i;
#pragma unroll
    for (int band = 0; band < BANDS; band++) {
      const Count room = min(BAND, COUNT - band * BAND) - first;
      values[i][band] = Octet<W>::load<WHOLE>(w + band * BAND + first, room, l2_policy<true>());
    }
  }
  const float mean = mean_of_blocks<COUNT>(block_sums);
  const WeightRule rule(mean);

#pragma unroll
  for (int i = 0; i < CODE_DEPTH; i++) {
    const Count first = base + 8 * CODE_THREADS * i;
    store_bytes<WHOLE>(codes + first, BAND - first, encode(values[i], rule));
  }
  return mean;
}
