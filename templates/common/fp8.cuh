// e4m3: a sign, 4 bits of exponent and 3 of fraction. It has one NaN of each sign, and no infinity.
#pragma once
#include "common/mma.cuh"

struct E4M3 {
  static constexpr float LARGEST = 448;

  // The low 16 bits of `pair` as two Float16, exactly.
  static KW_DEVICE uint32_t widen(uint32_t pair) {
    uint32_t halves;
#if __CUDA_ARCH__ >= 890
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"((uint16_t)pair));
#else
    halves = widen_by_hand(pair);
#endif
    return halves;
  }

  static KW_DEVICE uint32_t widen_by_hand(uint32_t pair) {
    const uint32_t bytes = __byte_perm(pair, 0, 0x4140), magnitudes = bytes & 0x007f007f;
    const uint32_t nans = ((magnitudes + 0x00010001) >> 7 & 0x00010001) * 0x7fff;
    const float2 small = Float16::unpack((bytes & 0x00800080) << 8 | magnitudes << 7 | nans);
    return Float16::pack(256 * small.x, 256 * small.y);
  }
};
