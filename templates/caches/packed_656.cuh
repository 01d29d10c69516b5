// DeepSeek-V3.2's token: 512 e4m3 codes, a float32 scale for each 128 of them, and 64 RoPE values in bfloat16.
#pragma once
#include "cache.cuh"
#include "quantize.cuh"
#include "widen.cuh"

struct Packed656 {
  static constexpr int BYTES = 656, APART_BYTES = 0, ROPE = 64;
  static constexpr int SCALES_AT = LATENT, ROPE_AT = SCALES_AT + 16;

  // A share is a group of 128 values, so that a lane needs one scale.
  template <int PARTS, typename Row>
  static KW_DEVICE void widen(const uint4* staged, const uint2*, Row row, uint32_t share, uint32_t part) {
    constexpr int CODES = 8 / PARTS, ROPES = 2 / PARTS;  // a lane's vectors
    const uint32_t piece = share * PARTS + part, from = shared_address(staged + piece * CODES);
    const Row own = row.from_panel(piece * (CODES / 4));
    const float scale = reinterpret_cast<const float*>(staged + SCALES_AT / 16)[share];
    const auto address = [&](int i) {
      return i < CODES ? from + 16 * i : shared_address(staged + ROPE_AT / 16 + piece * ROPES + i - CODES);
    };
    for_each_vector<0, CODES + ROPES>(address, [&](int i, const uint4& read) {
      if (i >= CODES) return row.store(VECTORS / 8, piece * ROPES + i - CODES, read);
      own.store(i / 4, 2 * i % 8, widen_eight(read.x, read.y, scale));
      own.store(i / 4, 2 * i % 8 + 1, widen_eight(read.z, read.w, scale));
    });
  }

  static KW_DEVICE WideRun widen_run(const uint4* staged, const uint2*, uint32_t panel, uint32_t quarter) {
    const uint4 codes = staged[4 * panel + quarter];
    const float scale = reinterpret_cast<const float*>(staged + SCALES_AT / 16)[panel / 2];
    return WideRun::of(widen_eight(codes.x, codes.y, scale), widen_eight(codes.z, codes.w, scale));
  }

  static KW_DEVICE void store(const LaneValues& values, uint8_t* together, uint8_t*) {
    const uint32_t lane = lane_number(), largest = values.largest<8>();
    // PyTorch divides a tensor on a GPU by a number as a product with its reciprocal.
    const float any = __uint_as_float(max(largest, __float_as_uint(LEAST_MAGNITUDE))) * (1 / E4M3::LARGEST);
    const float scale = values.wants_power_of_two ? scale_of_exponent(covering_exponent(largest)) : any;
    store_vector(together + 16 * lane, values.e4m3_codes(scale));
    if (lane % 8 == 0) reinterpret_cast<float*>(together + SCALES_AT)[lane / 8] = scale;
    reinterpret_cast<uint32_t*>(together + ROPE_AT)[lane] = values.rope;
  }

  static KW_DEVICE uint32_t pair(const TokenBytes& token, int i) {
    if (i >= LATENT / 2) return token.from(ROPE_AT + 4 * (i - LATENT / 2));
    return scaled_pair(token.from(2 * i), __uint_as_float(token.from(SCALES_AT + i / 64 * 4)));
  }

  static KW_DEVICE void store_plainly(const PlainValues& values, const TokenBytes& to) {
    float* scales = reinterpret_cast<float*>(to.together + SCALES_AT);
    for (int i = 0; i < 4; i++) scales[i] = values.store_e4m3(to.together, 128 * i, 128, values.wants_power_of_two);
    for (int i = 0; i < ROPE; i++) reinterpret_cast<uint16_t*>(to.together + ROPE_AT)[i] = values.rope[i];
  }

 private:
  // Each product is rounded once, from float32.
  static KW_DEVICE uint4 widen_eight(uint32_t low, uint32_t high, float scale) {
    const auto scaled = [&](uint32_t halves) {
      const float2 both = Float16::unpack(halves);
      return BFloat16::pack(both.x * scale, both.y * scale);
    };
    const uint2 first = E4M3::widen_four(low), second = E4M3::widen_four(high);
    return {scaled(first.x), scaled(first.y), scaled(second.x), scaled(second.y)};
  }
};
