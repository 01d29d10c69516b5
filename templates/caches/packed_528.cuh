// DeepSeek-V4.1's token: 512 e4m3 codes, then an exponent byte for each 32 of them.
#pragma once
#include "cache.cuh"
#include "quantize.cuh"
#include "widen.cuh"

struct Packed528 {
  static constexpr int BYTES = 528, APART_BYTES = 0, ROPE = 0;

  // A share is a run of 128 values.
  template <int PARTS, typename Row>
  static KW_DEVICE void widen(const uint4* staged, const uint2*, Row row, uint32_t share, uint32_t part) {
    constexpr int CODES = 8 / PARTS;  // a lane's vectors
    const uint32_t piece = share * PARTS + part, from = shared_address(staged + piece * CODES);
    const Row own = row.from_panel(piece * (CODES / 4));
    const uint2 exponents = {reinterpret_cast<const uint32_t*>(staged + LATENT / 16)[share] >> 16 * part};
    const auto address = [&](int i) { return from + 16 * i; };
    for_each_vector<0, CODES>(address, [&](int i, const uint4& read) {
      own.store(i / 4, 2 * i % 8, widen_by_power(read.x, read.y, power_pair(exponents, i / 2)));
      own.store(i / 4, 2 * i % 8 + 1, widen_by_power(read.z, read.w, power_pair(exponents, i / 2)));
    });
  }

  static KW_DEVICE WideRun widen_run(const uint4* staged, const uint2*, uint32_t panel, uint32_t quarter) {
    const uint8_t* exponents = reinterpret_cast<const uint8_t*>(staged + LATENT / 16);
    return widen_by_exponent(staged[4 * panel + quarter], exponents[2 * panel + quarter / 2]);
  }

  static KW_DEVICE void store(const LaneValues& values, uint8_t* together, uint8_t*) {
    const uint32_t lane = lane_number(), exponent = covering_exponent(values.largest<2>());
    store_vector(together + 16 * lane, values.e4m3_codes(scale_of_exponent(exponent)));
    if (lane % 2 == 0) together[LATENT + lane / 2] = exponent;
  }

  static KW_DEVICE uint32_t pair(const TokenBytes& token, int i) {
    return scaled_pair(token.from(2 * i), power_of_exponent(token.from(LATENT + i / 16)));
  }

  static KW_DEVICE void store_plainly(const PlainValues& values, const TokenBytes& to) {
    for (int i = 0; i < 16; i++)
      to.together[LATENT + i] = __float_as_uint(values.store_e4m3(to.together, 32 * i, 32, true)) >> 23;
  }
};
