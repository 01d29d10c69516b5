// The token of DeepSeek-V4.1's second cache: 512 e2m1 codes, the even one in the low half of a byte, then an e4m3 scale
// for each 16 of them. A code is a sign and one of 0, 0.5, 1, 1.5, 2, 3, 4 and 6; a tie goes to the smaller.
#pragma once
#include "cache.cuh"
#include "quantize.cuh"
#include "widen.cuh"

struct Packed288 {
  static constexpr int BYTES = 288, APART_BYTES = 0, ROPE = 0;
  static constexpr int SCALES_AT = LATENT / 2;

  // A share is a run of 128 values. A vector holds half a panel of them, under two scales.
  template <int PARTS, typename Row>
  static KW_DEVICE void widen(const uint4* staged, const uint2*, Row row, uint32_t share, uint32_t part) {
    constexpr int CODES = 4 / PARTS;  // a lane's vectors
    const uint32_t piece = share * PARTS + part, from = shared_address(staged + piece * CODES);
    const Row own = row.from_panel(piece * (CODES / 2));
    const uint32_t* words = reinterpret_cast<const uint32_t*>(staged + SCALES_AT / 16) + piece * (CODES / 2);
    const uint2 halves[] = {E4M3::widen_four(words[0]), E4M3::widen_four(words[CODES / 2 - 1])};
    const auto address = [&](int i) { return from + 16 * i; };
    for_each_vector<0, CODES>(address, [&](int i, const uint4& read) {
      const float2 scales = Float16::unpack(i % 2 ? halves[i / 2].y : halves[i / 2].x);
      const uint32_t first = BFloat16::pack(scales.x, scales.x), second = BFloat16::pack(scales.y, scales.y);
      own.store(i / 2, i % 2 * 4, widen_eight(read.x, first));
      own.store(i / 2, i % 2 * 4 + 1, widen_eight(read.y, first));
      own.store(i / 2, i % 2 * 4 + 2, widen_eight(read.z, second));
      own.store(i / 2, i % 2 * 4 + 3, widen_eight(read.w, second));
    });
  }

  static KW_DEVICE WideRun widen_run(const uint4* staged, const uint2*, uint32_t panel, uint32_t quarter) {
    const uint2 codes = reinterpret_cast<const uint2*>(staged)[4 * panel + quarter];
    const uint8_t scale_code = reinterpret_cast<const uint8_t*>(staged)[SCALES_AT + 4 * panel + quarter];
    const float scale = Float16::unpack(E4M3::widen(scale_code)).x;
    const uint32_t scales = BFloat16::pack(scale, scale);
    return WideRun::of(widen_eight(codes.x, scales), widen_eight(codes.y, scales));
  }

  static KW_DEVICE void store(const LaneValues& values, uint8_t* together, uint8_t*) {
    const uint32_t lane = lane_number(), scale_code = E4M3::narrow(scale_for(__uint_as_float(values.largest<1>())), 0);
    const float scale = Float16::unpack(E4M3::widen(scale_code)).x;
    uint32_t codes[2] = {};
#pragma unroll
    for (int i = 0; i < 8; i++) {
      const float2 both = BFloat16::unpack(values.pairs[i]);
      codes[i / 4] |= (narrow(both.x, scale) | narrow(both.y, scale) << 4) << i % 4 * 8;
    }
    reinterpret_cast<uint2*>(together)[lane] = {codes[0], codes[1]};
    together[SCALES_AT + lane] = scale_code;
  }

  static KW_DEVICE uint32_t pair(const TokenBytes& token, int i) {
    const float scale = Float16::unpack(E4M3::widen(token.from(SCALES_AT + i / 8))).x;
    const auto value = [&](uint32_t code) { return (code & 8 ? -scale : scale) * magnitude(code & 7); };
    return BFloat16::pack(value(token.from(i)), value(token.from(i) >> 4));
  }

  static KW_DEVICE void store_plainly(const PlainValues& values, const TokenBytes& to) {
    for (int i = 0; i < LATENT; i++) {
      uint8_t& scale_code = to.together[SCALES_AT + i / 16];
      if (i % 16 == 0) scale_code = E4M3::narrow_by_hand(scale_for(values.largest(i, 16, 0)));
      const float wanted = fabsf(values[i] / Float16::unpack(E4M3::widen_by_hand(scale_code)).x);
      uint32_t code = 0;
      while (code < 7 && wanted > (magnitude(code) + magnitude(code + 1)) / 2) code++;
      code |= values.latent[i] >> 15 << 3;
      to.together[i / 2] = i % 2 ? to.together[i / 2] | code << 4 : code;
    }
  }

 private:
  static KW_DEVICE float magnitude(uint32_t code) { return code < 4 ? 0.5f * code : code < 7 ? code - 2.0f : 6; }

  static KW_DEVICE float scale_for(float largest) {
    return largest < KW_INFINITY ? fmaxf(largest / 6, 0x1p-9f) : __uint_as_float(0x7fffffff);
  }

  // The products with the scale are exact.
  static KW_DEVICE uint32_t narrow(float value, float scale) {
    uint32_t code = __float_as_uint(value) >> 31 << 3;
#pragma unroll
    for (int i = 0; i < 7; i++) code += fabsf(value) > (magnitude(i) + magnitude(i + 1)) / 2 * scale;
    return code;
  }

  // A code's three bits, placed across the foot of a bfloat16's exponent, are its magnitude times 2^-126.
  static KW_DEVICE uint4 widen_eight(uint32_t codes, uint32_t scales) {
    constexpr uint32_t POWERS_126 = 0x7e807e80;
    const auto pair = [&](int byte) {
      const uint32_t extended = permute_bytes(codes << 4, codes, 0xc480 + 0x1111 * byte);
      return BFloat16::multiply(BFloat16::multiply(extended << 2 & 0x81c081c0, POWERS_126), scales);
    };
    return {pair(0), pair(1), pair(2), pair(3)};
  }
};
