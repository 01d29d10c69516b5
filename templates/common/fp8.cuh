// e4m3: a sign, 4 bits of exponent and 3 of fraction. It has one NaN of each sign, and no infinity.
#pragma once
#include "common/mma.cuh"

// As __byte_perm, but a selector with its top bit set fills its byte with the sign of the byte that it names.
KW_DEVICE uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t selectors) {
  uint32_t bytes;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(selectors));
  return bytes;
}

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

  // The same for all four codes, which spares a shift.
  static KW_DEVICE uint2 widen_four(uint32_t codes) {
#if __CUDA_ARCH__ >= 890
    uint2 halves;
    asm("{ .reg .b16 low, high; mov.b32 {low, high}, %2; cvt.rn.f16x2.e4m3x2 %0, low; cvt.rn.f16x2.e4m3x2 %1, high; }"
        : "=r"(halves.x), "=r"(halves.y)
        : "r"(codes));
    return halves;
#else
    return {widen_by_hand(codes), widen_by_hand(codes >> 16)};
#endif
  }

  // Two codes in the low 16 bits, each rounded to nearest even. What is too large becomes the largest.
  static KW_DEVICE uint32_t narrow(float low, float high) {
#if __CUDA_ARCH__ >= 890
    uint16_t pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    return pair;
#else
    return narrow_by_hand(low) | narrow_by_hand(high) << 8;
#endif
  }

  static KW_DEVICE uint32_t narrow_by_hand(float value) {
    const float magnitude = fminf(fabsf(value), LARGEST);
    const uint32_t bits = __float_as_uint(magnitude);
    const uint32_t normal = ((bits + 0x7ffff + (bits >> 20 & 1)) >> 20) - (120 << 3);
    const uint32_t code = magnitude < 0x1p-6f ? (uint32_t)rintf(magnitude * 512) : normal;
    return value != value ? 0x7f : code | __float_as_uint(value) >> 31 << 7;
  }

  static KW_DEVICE uint32_t widen_by_hand(uint32_t pair) {
    const uint32_t bytes = __byte_perm(pair, 0, 0x4140), magnitudes = bytes & 0x007f007f;
    const uint32_t nans = ((magnitudes + 0x00010001) >> 7 & 0x00010001) * 0x7fff;
    const float2 small = Float16::unpack((bytes & 0x00800080) << 8 | magnitudes << 7 | nans);
    return Float16::pack(256 * small.x, 256 * small.y);
  }
};
