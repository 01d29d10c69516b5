// Sums and maxima over teams: runs of LANES threads, a multiple of 32, in a block of THREADS. Every thread of the block
// must make the call, and gets its team's result. Each instance owns its shared memory, so a kernel may call it once.
// Needs sm_80.
#pragma once
#include "common/prelude.cuh"

template <int LANES, int THREADS, typename T, typename OverWarp>
KW_DEVICE T reduce_team(T value, OverWarp over_warp) {
  static_assert(LANES % 32 == 0 && THREADS % LANES == 0, "teams are whole warps, and fill the block");
  value = over_warp(value);
  if constexpr (LANES > 32) {
    __shared__ T of_warp[THREADS / 32];
    const int lane = threadIdx.x % 32, first = LANES == THREADS ? 0 : threadIdx.x / LANES * (LANES / 32);
    if (lane == 0) of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    value = over_warp(lane < LANES / 32 ? of_warp[first + lane] : T(0));
  }
  return value;
}

// Adds neighbours, then neighbouring pairs, and so on, so that the order is the same for teams of any size.
template <int LANES, int THREADS>
KW_DEVICE float team_sum(float value) {
  return reduce_team<LANES, THREADS>(value, [](float sum) {
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) sum += __shfl_xor_sync(ALL_LANES, sum, distance);
    return sum;
  });
}

template <int LANES, int THREADS>
KW_DEVICE int team_sum(int value) {
  return reduce_team<LANES, THREADS>(value, [](int sum) { return __reduce_add_sync(ALL_LANES, sum); });
}

template <int LANES, int THREADS>
KW_DEVICE uint32_t team_max(uint32_t value) {
  return reduce_team<LANES, THREADS>(value, [](uint32_t most) { return __reduce_max_sync(ALL_LANES, most); });
}
