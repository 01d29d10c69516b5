// What the formats share in quantizing a token. A group of values that holds NaN or infinity becomes all NaN.
#pragma once
#include "common/fp8.cuh"
#include "common/warp.cuh"

constexpr float LEAST_MAGNITUDE = 1e-4f;  // that an e4m3 group is scaled for

// A lane's share of a token: latent values 16 l to 16 l + 15, and RoPE values 2 l and 2 l + 1.
struct LaneValues {
  uint32_t pairs[8], rope;
  bool wants_power_of_two;  // of a format that allows any scale

  // The largest magnitude among LANES neighbours' values, as bits, among which a NaN is the largest.
  template <int LANES>
  KW_DEVICE uint32_t largest() const {
    uint32_t most = 0;
#pragma unroll
    for (uint32_t pair : pairs) most = max(most, max(pair << 16 & 0x7fffffff, pair & 0x7fff0000));
#pragma unroll
    for (int step = 1; step < LANES; step *= 2) most = max(most, __shfl_xor_sync(ALL_LANES, most, step));
    return most;
  }

  KW_DEVICE uint4 e4m3_codes(float scale) const {
    uint32_t codes[4] = {};
#pragma unroll
    for (int i = 0; i < 8; i++) {
      const float2 both = BFloat16::unpack(pairs[i]);
      codes[i / 2] |= E4M3::narrow(both.x / scale, both.y / scale) << i % 2 * 16;
    }
    return {codes[0], codes[1], codes[2], codes[3]};
  }
};

// The biased exponent of the least power of two that brings the magnitude within e4m3's 1.75 x 2^8.
KW_DEVICE uint32_t covering_exponent(uint32_t largest) {
  return largest >= 0x7f800000 ? 255 : ((max(largest, __float_as_uint(LEAST_MAGNITUDE)) + 0x1fffff) >> 23) - 8;
}

KW_DEVICE float scale_of_exponent(uint32_t biased) {
  return __uint_as_float(biased == 255 ? 0x7fffffff : biased << 23);
}

// `to` need only be a multiple of 8.
KW_DEVICE void store_vector(uint8_t* to, const uint4& v) {
  reinterpret_cast<uint2*>(to)[0] = {v.x, v.y};
  reinterpret_cast<uint2*>(to)[1] = {v.z, v.w};
}

// A token for the definitions.
struct PlainValues {
  const uint16_t *latent, *rope;
  bool wants_power_of_two;

  KW_DEVICE float operator[](int i) const { return BFloat16::unpack(latent[i]).x; }

  KW_DEVICE float largest(int first, int count, float least) const {
    for (int i = first; i < first + count; i++)
      if ((*this)[i] != (*this)[i] || fabsf((*this)[i]) > least) least = fabsf((*this)[i]);
    return least;
  }

  // Writes a group's codes, and returns their scale.
  KW_DEVICE float store_e4m3(uint8_t* codes, int first, int count, bool is_power_of_two) const {
    const float most = largest(first, count, LEAST_MAGNITUDE);
    float scale = is_power_of_two ? 0x1p-30f : most * (1 / 448.0f);
    while (is_power_of_two && most < KW_INFINITY && scale * 448 < most) scale *= 2;
    if (is_power_of_two && !(most < KW_INFINITY)) scale = __uint_as_float(0x7fffffff);
    for (int i = first; i < first + count; i++) codes[i] = E4M3::narrow_by_hand((*this)[i] / scale);
    return scale;
  }
};
