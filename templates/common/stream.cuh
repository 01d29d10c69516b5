// Reading data that passes through a multiprocessor once. Needs sm_80.
#pragma once
#include "common/copy.cuh"

// Zeros unless `wanted`. It takes no room in L1, and stays where it is written. `policy` is an l2_policy.
KW_DEVICE uint4 load_once_if(bool wanted, const uint4* from, uint64_t policy) {
  uint4 v = {};
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %6, 0;"
      "  @p ld.global.L1::no_allocate.L2::cache_hint.v4.b32 {%0,%1,%2,%3}, [%4], %5; }"
      : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)
      : "l"(from), "l"(policy), "r"((uint32_t)wanted)
      : "memory");
  return v;
}
