// How BitNet b1.58 turns floats into codes. Each step is rounded by itself, as PyTorch rounds it.
#pragma once
#include "common/floats.cuh"

constexpr float LEAST_MAGNITUDE = 1e-5f;

// Adding it rounds a small value to the nearest even whole number, and leaves that in the sum's low byte. The
// instructions that round and convert are eight times slower.
constexpr float ROUNDER = 12582912.0f;

KW_DEVICE float with_rounder(float value) { return __fadd_rn(value, ROUNDER); }
KW_DEVICE float rounded(float value) { return __fsub_rn(with_rounder(value), ROUNDER); }

KW_DEVICE uint2 low_bytes(const uint32_t (&words)[8]) {
  const auto four = [](const uint32_t* w) {
    return __byte_perm(__byte_perm(w[0], w[1], 0x40), __byte_perm(w[2], w[3], 0x40), 0x5410);
  };
  return {four(words), four(words + 4)};
}

// Keeps NaN, which fmaxf would drop.
KW_DEVICE float at_least_the_least(float magnitude) {
  return magnitude < LEAST_MAGNITUDE ? LEAST_MAGNITUDE : magnitude;
}

// For one token, from its largest magnitude. If that is not finite, the codes are 0 and the scale carries it on.
struct ActivationRule {
  float factor, scale;
  uint32_t code_mask;

  KW_DEVICE explicit ActivationRule(float top)
      : factor(__fmul_rn(__frcp_rn(at_least_the_least(top)), 127)),
        scale(__fmul_rn(at_least_the_least(top), 1.0f / 127)),
        code_mask(top < KW_INFINITY ? ~0u : 0) {}

  // Never past 127.5 in magnitude, so no code needs a clamp.
  KW_DEVICE float scaled(float x) const { return __fmul_rn(x, factor); }

  template <typename T>
  KW_DEVICE uint2 codes(const Octet<T>& x) const {
    uint32_t words[8];
#pragma unroll
    for (int i = 0; i < 8; i++) words[i] = __float_as_uint(with_rounder(scaled(x[i])));
    const uint2 bytes = low_bytes(words);
    return {bytes.x & code_mask, bytes.y & code_mask};
  }
};

// For a matrix, from its mean magnitude. The same holds if that is not finite.
struct WeightRule {
  float scale, factor, limit;

  KW_DEVICE explicit WeightRule(float mean)
      : scale(at_least_the_least(mean)), factor(__frcp_rn(scale)), limit(mean < KW_INFINITY ? 1 : 0) {}

  KW_DEVICE float scaled(float w) const { return __fmul_rn(w, factor); }
  KW_DEVICE float clamped(float scaled) const { return fminf(fmaxf(scaled, -limit), limit); }

  // In the low byte.
  KW_DEVICE uint32_t code(float w) const { return __float_as_uint(with_rounder(clamped(scaled(w)))); }
};
