// Ternary codes and their one scale, in two passes over the matrix: its mean magnitude, then the codes.
//
// With one band, a byte is a code. With four, the matrix is cut into four bands of rows, and bit pair b of a byte holds
// one more than the code from band b. The second pass runs backwards, to meet what the first left in L2.
#include "common/launch.cuh"
#include "rules.cuh"
#include "sums.cuh"

using W = ${s.w_type};
using Count = ${c.count_type};
constexpr Count COUNT = ${s.outputs * s.inputs}, BAND = ${c.band};
constexpr int BANDS = ${c.bands}, THREADS = ${v.threads}, DEPTH = ${v.depth}, SUM_DEPTH = ${v.sum_depth};
constexpr Count FIRST_KEPT = ${c.first_kept};  // the first pass lets what is before it go, since L2 cannot hold it
constexpr bool EVICT_FIRST = ${v.evict == "first"};

KW_DEVICE float sum_of_magnitudes(const Octet<W>& values) {
  float magnitudes[8];
#pragma unroll
  for (int i = 0; i < 8; i++) magnitudes[i] = fabsf(values[i]);
  return pairwise_sum(magnitudes);
}

extern "C" __global__ void __launch_bounds__(SUM_THREADS, 2) sum_magnitudes(const W* w, float* block_sums) {
  const auto load = [=](int step, Count first) {
    const bool is_kept = step >= FIRST_KEPT / (8 * SUM_LANES);
    return Octet<W>::load<COUNT % 8 == 0>(w + first, COUNT - first, is_kept ? l2_policy<false>() : l2_policy<true>());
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

// `mean` may be null.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
    write_codes(const W* w, const float* block_sums, uint8_t* codes, float* scale, float* mean) {
  constexpr bool WHOLE = COUNT % 8 == 0 && BAND % 8 == 0;
  const Count base = 8 * ((Count)(gridDim.x - 1 - blockIdx.x) * (DEPTH * THREADS) + threadIdx.x);
  Octet<W> values[DEPTH][BANDS];

  wait_for_previous_kernel();
  let_next_kernel_start();
#pragma unroll
  for (int i = 0; i < DEPTH; i++) {
    const Count first = base + 8 * THREADS * i;
#pragma unroll
    for (int band = 0; band < BANDS; band++) {
      const Count room = min(BAND, COUNT - band * BAND) - first;
      values[i][band] = Octet<W>::load<WHOLE>(w + band * BAND + first, room, l2_policy<EVICT_FIRST>());
    }
  }
  const float magnitude = mean_of_blocks<COUNT>(block_sums);
  const WeightRule rule(magnitude);

#pragma unroll
  for (int i = 0; i < DEPTH; i++) {
    const Count first = base + 8 * THREADS * i;
    store_bytes<WHOLE>(codes + first, BAND - first, encode(values[i], rule));
  }
  if (base == 0) *scale = rule.scale;
  if (base == 0 && mean) *mean = magnitude;
}
