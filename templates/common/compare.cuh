// Comparisons that C has no word for. Those of halves take two 16-bit floats in each word. Needs sm_80.
#pragma once
#include "common/prelude.cuh"

KW_DEVICE float greater_or_nan(float a, float b) {
  float greater;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(greater) : "f"(a), "f"(b));
  return greater;
}

// Of bfloat16. Where one of the two is NaN, these give the other.
KW_DEVICE uint32_t lesser_halves(uint32_t a, uint32_t b) {
  uint32_t lesser;
  asm("min.bf16x2 %0, %1, %2;" : "=r"(lesser) : "r"(a), "r"(b));
  return lesser;
}

KW_DEVICE uint32_t greater_halves(uint32_t a, uint32_t b) {
  uint32_t greater;
  asm("max.bf16x2 %0, %1, %2;" : "=r"(greater) : "r"(a), "r"(b));
  return greater;
}

// All ones in each half where a >= b. It compares float16, which are ordered as their bits are from 0 to 0x7c00.
KW_DEVICE uint32_t halves_at_least(uint32_t a, uint32_t b) {
  uint32_t mask;
  asm("set.ge.u32.f16x2 %0, %1, %2;" : "=r"(mask) : "r"(a), "r"(b));
  return mask;
}
