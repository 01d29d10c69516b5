// The plain way to the best k of a row, up to K, by one block. It shares nothing with select.cuh.
#pragma once
#include "common/random.cuh"

KW_DEVICE bool comes_before(float a, int a_position, float b, int b_position) {
  const bool tie = a == b || (a != a && b != b);
  return tie ? a_position < b_position : a != a || a > b;
}

// Quickselect finds the last position that is chosen, and then each chosen one counts those before it.
// Calls `put(slot, position)` for every slot, with -1 after a short row's end.
template <typename Score, typename Put>
KW_DEVICE void choose_plainly(Score score, int length, Put put, int k = K) {
  __shared__ int chosen[K], count;
  __shared__ unsigned long long drawn;
  const auto before = [&](int a, int b) { return comes_before(score(a), a, score(b), b); };
  const int wanted = min(length, k);

  int too_early = -1, too_late = -1, pivot = -1;
  for (int round = 0; wanted > 0; round++) {
    if (threadIdx.x == 0) drawn = 0, count = 0;
    __syncthreads();
    unsigned long long luckiest = 0;
    for (int i = threadIdx.x; i < length; i += blockDim.x)
      if ((too_early < 0 || before(too_early, i)) && (too_late < 0 || before(i, too_late)))
        luckiest = max(luckiest, (unsigned long long)scramble((uint64_t)round << 32 | i) << 32 | i);
    atomicMax(&drawn, luckiest);
    __syncthreads();
    pivot = (uint32_t)drawn;
    for (int i = threadIdx.x; i < length; i += blockDim.x) {
      const int slot = i == pivot || before(i, pivot) ? atomicAdd(&count, 1) : K;
      if (slot < K) chosen[slot] = i;
    }
    __syncthreads();
    const int reached = count;
    __syncthreads();
    if (reached == wanted) break;
    (reached < wanted ? too_early : too_late) = pivot;
  }

  for (int i = threadIdx.x; i < k; i += blockDim.x) {
    int slot = i < wanted ? 0 : i;
    for (int j = 0; j < wanted && i < wanted; j++) slot += before(chosen[j], chosen[i]);
    put(slot, i < wanted ? chosen[i] : -1);
  }
}

// Lengths at and around every edge. They are clamped by whoever reads them.
KW_DEVICE int hostile_length(int64_t row, int width, int k = K) {
  const int lengths[] = {width - width / 7, k + 1, width + 9, k, 0, width / 2 + 1, -3, k - 1, 1, 8193, width};
  return lengths[row % 11];
}

// From a sixteenth of the width up, evenly in the logarithm.
KW_DEVICE int ragged_length(int64_t row, int width) {
  return max(1, (int)(width * exp2f(-4 * (row * 0x9e3779b9u % (1ll << 32) * 0x1p-32f))));
}
