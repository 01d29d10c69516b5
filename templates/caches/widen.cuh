// What the formats share in turning a packed token in shared memory into a row of bfloat16.
//
// A warp widens eight keys, or one of two PARTS of each. Lane 8g + k takes share g of key k. Tokens are staged an odd
// number of vectors apart, so eight lanes meet eight different banks whether they read or write. A token of all zeros
// widens to zeros.
#pragma once
#include "common/fp8.cuh"
#include "common/memory.cuh"

// A row in panels of eight vectors. Each is in order or PERMUTED, and PANEL_STEP bytes after the last.
template <bool PERMUTED, int PANEL_STEP>
struct WideRow {
  uint32_t first;  // where its first vector goes

  KW_DEVICE WideRow from_panel(uint32_t panel) const { return {first + panel * PANEL_STEP}; }
  KW_DEVICE void store(int panel, uint32_t vector, const uint4& values) const {
    store_shared((PERMUTED ? first ^ 16 * vector : first + 16 * vector) + panel * PANEL_STEP, values);
  }
};

// The 16 values from column 64 panel + 16 quarter on, as bfloat16. A whole warp widens the same panel.
struct WideRun {
  uint32_t pairs[8];

  static KW_DEVICE WideRun of(const uint4& low, const uint4& high) {
    return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
  }
};

// Calls use(i, the vector at address(i)) for i from FIRST up to END, with as many reads ahead as there are registers for.
template <int FIRST, int END, typename Address, typename Use>
KW_DEVICE void for_each_vector(Address address, Use use) {
  constexpr int AHEAD = 4;
  uint4 read[END];
#pragma unroll
  for (int i = FIRST; i < END && i < FIRST + AHEAD; i++) read[i] = load_shared(address(i));
#pragma unroll
  for (int i = FIRST; i < END; i++) {
    use(i, read[i]);
    if (i + AHEAD < END) read[i + AHEAD] = load_shared(address(i + AHEAD));
  }
}

// Byte `which` of eight is a biased exponent. This is its power of two, as a pair of bfloat16.
KW_DEVICE uint32_t power_pair(uint2 exponents, uint32_t which) {
  return (__byte_perm(exponents.x, exponents.y, which) & 0xff) * 0x00800080;
}

// Eight e4m3 codes times a power of two. Cutting a float32 short loses none of a code's bits, and keeps its NaN.
KW_DEVICE uint4 widen_by_power(uint32_t low, uint32_t high, uint32_t powers) {
  const auto scaled = [&](uint32_t halves) {
    const float2 both = Float16::unpack(halves);
    return BFloat16::multiply(__byte_perm(__float_as_uint(both.x), __float_as_uint(both.y), 0x7632), powers);
  };
  const uint2 first = E4M3::widen_four(low), second = E4M3::widen_four(high);
  return {scaled(first.x), scaled(first.y), scaled(second.x), scaled(second.y)};
}

// The same for a run, and a biased exponent.
KW_DEVICE WideRun widen_by_exponent(const uint4& codes, uint32_t exponent) {
  const uint32_t powers = exponent * 0x00800080;
  return WideRun::of(widen_by_power(codes.x, codes.y, powers), widen_by_power(codes.z, codes.w, powers));
}

// For the definitions: the two e4m3 codes in the low 16 bits, each times the scale and rounded once.
KW_DEVICE uint32_t scaled_pair(uint32_t codes, float scale) {
  const float2 both = Float16::unpack(E4M3::widen(codes));
  return BFloat16::pack(both.x * scale, both.y * scale);
}

KW_DEVICE float power_of_exponent(uint8_t biased) { return __uint_as_float(biased << 23); }
