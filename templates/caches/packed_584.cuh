// DeepSeek-V4's token: 448 e4m3 codes, then 64 values in bfloat16. Apart lie an exponent byte for each 64 codes, and a
// byte of padding.
#pragma once
#include "cache.cuh"
#include "quantize.cuh"
#include "widen.cuh"

struct Packed584 {
  static constexpr int BYTES = 576, APART_BYTES = 8, ROPE = 0;
  static constexpr int CODES = 448, GROUPS = CODES / 64;

  // A share is a quarter of every panel, so that all lanes have as many codes. A lane's last two vectors are bfloat16.
  template <int PARTS, typename Row>
  static KW_DEVICE void widen(const uint4* staged, const uint2* apart, Row row, uint32_t share, uint32_t part) {
    const uint32_t from = shared_address(staged + share);
    const uint2 exponents = *apart;
    const auto address = [&](int i) { return from + 64 * i; };
    const auto use = [&](int i, const uint4& read) {
      if (i >= GROUPS) return row.store(GROUPS, 4 * (i - GROUPS) + share, read);
      row.store(i, 2 * share, widen_by_power(read.x, read.y, power_pair(exponents, i)));
      row.store(i, 2 * share + 1, widen_by_power(read.z, read.w, power_pair(exponents, i)));
    };
    if (PARTS == 1)
      for_each_vector<0, GROUPS + 2>(address, use);
    else if (part == 0)
      for_each_vector<0, 4>(address, use);
    else
      for_each_vector<4, GROUPS + 2>(address, use);
  }

  static KW_DEVICE WideRun widen_run(const uint4* staged, const uint2* apart, uint32_t panel, uint32_t quarter) {
    if (panel != GROUPS)
      return widen_by_exponent(staged[4 * panel + quarter], reinterpret_cast<const uint8_t*>(apart)[panel]);
    // Times 1, the pairs can go to any registers. As they are read, they would tie the other panels' to their order.
    WideRun run = WideRun::of(staged[CODES / 16 + 2 * quarter], staged[CODES / 16 + 2 * quarter + 1]);
#pragma unroll
    for (uint32_t& pair : run.pairs) pair = BFloat16::multiply(pair, 0x3f803f80);
    return run;
  }

  static KW_DEVICE void store(const LaneValues& values, uint8_t* together, uint8_t* apart) {
    const uint32_t lane = lane_number(), exponent = covering_exponent(values.largest<4>()), *pairs = values.pairs;
    if (lane % 4 == 0) apart[lane / 4] = lane < CODES / 16 ? exponent : 0;
    if (lane < CODES / 16) return store_vector(together + 16 * lane, values.e4m3_codes(scale_of_exponent(exponent)));
    store_vector(together + 32 * lane - CODES, {pairs[0], pairs[1], pairs[2], pairs[3]});
    store_vector(together + 32 * lane - CODES + 16, {pairs[4], pairs[5], pairs[6], pairs[7]});
  }

  static KW_DEVICE uint32_t pair(const TokenBytes& token, int i) {
    if (i >= CODES / 2) return token.from(CODES + 4 * (i - CODES / 2));
    return scaled_pair(token.from(2 * i), power_of_exponent(token.apart[i / 32]));
  }

  static KW_DEVICE void store_plainly(const PlainValues& values, const TokenBytes& to) {
    for (int i = 0; i < GROUPS; i++)
      to.apart[i] = __float_as_uint(values.store_e4m3(to.together, 64 * i, 64, true)) >> 23;
    to.apart[GROUPS] = 0;
    for (int i = CODES; i < LATENT; i++) reinterpret_cast<uint16_t*>(to.together + CODES)[i - CODES] = values.latent[i];
  }
};
