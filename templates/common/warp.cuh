// Sums and extremes over the 32 lanes of a warp, all of which must call. Needs sm_80.
#pragma once
#include "common/prelude.cuh"

KW_DEVICE int lane_number() { return threadIdx.x % 32; }
KW_DEVICE int warp_number() { return threadIdx.x / 32; }

// For a value that every lane has. It tells the compiler so, which can then keep it in a register of the whole warp.
KW_DEVICE int uniform(int value) { return __shfl_sync(ALL_LANES, value, 0); }

// The same value. The compiler cannot see through a shuffle, so it keeps the result in one register: it neither works it
// out again at each use, nor splits it into parts.
KW_DEVICE uint32_t in_register(uint32_t value) { return __shfl_sync(ALL_LANES, value, lane_number()); }

// True in one lane. The compiler knows that, and so needs no loop for an instruction that one lane issues. Needs sm_90.
KW_DEVICE bool is_elected() {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}

template <typename Integer>
KW_DEVICE Integer warp_total(Integer value) {
  return __reduce_add_sync(ALL_LANES, value);
}

template <typename Integer>
KW_DEVICE Integer warp_least(Integer value) {
  return __reduce_min_sync(ALL_LANES, value);
}

template <typename Integer>
KW_DEVICE Integer warp_greatest(Integer value) {
  return __reduce_max_sync(ALL_LANES, value);
}

// The sum over this lane and those before it.
template <typename Integer>
KW_DEVICE Integer warp_running_total(Integer value) {
#pragma unroll
  for (int step = 1; step < 32; step *= 2) {
    const Integer before = __shfl_up_sync(ALL_LANES, value, step);
    if (lane_number() >= step) value += before;
  }
  return value;
}
