// What the ternary products share.
#pragma once

constexpr int PACKED_ROWS = cdiv(OUTPUTS, 4), ROW_BLOCKS = cdiv(PACKED_ROWS, BLOCK_ROWS);
constexpr int WARPS = GROUPS * SPLITS, THREADS = 32 * WARPS, TOKEN_GROUPS = cdiv(TILE, 8);

static_assert(192ll * 127 * INPUTS < 1ll << 31, "the top band's sum must fit in 32 bits");

// A packed weight is one more than its code, so each product has the sum of the token's codes too many.
struct alignas(8) TokenFacts {
  float scale;
  int code_sum;
};

// Blocks that follow each other share their tokens, since the weights are the smaller part to read again.
struct Place {
  int first_row, tile;

  KW_DEVICE Place() : first_row(blockIdx.x % ROW_BLOCKS * BLOCK_ROWS), tile(blockIdx.x / ROW_BLOCKS) {}
  KW_DEVICE int first_token() const { return tile * TILE; }
};

// The assembler would move a plain wait above the work on these addresses, which would then delay the first loads.
// They are never all null.
template <typename... T>
KW_DEVICE void wait_with_addresses(const T*... addresses) {
  if (OVERLAP == Overlap::eager) let_next_kernel_start();
  if ((... | (uint64_t)addresses)) wait_for_previous_kernel();
  if (OVERLAP == Overlap::early) let_next_kernel_start();
}

// The `a` of a multiply for bands 2 * PAIR and 2 * PAIR + 1, from two words of a packed row. The bits stay where they
// are, so one instruction unpacks four weights, and band b's sums come out 4^b times too large. No word may go
// in unmasked: ptxas moves a plain copy into the wgmma before it, and then runs them one at a time.
template <int PAIR>
KW_DEVICE uint4 band_pair(uint32_t left, uint32_t right) {
  constexpr uint32_t LOW = 0x03030303 << 4 * PAIR, HIGH = LOW << 2;
  return {left & LOW, left & HIGH, right & LOW, right & HIGH};
}

// For the first or second token of a lane, from the results of both pairs.
KW_DEVICE int band_sum(const int4& low, const int4& high, bool second, int band) {
  const int4& pair = band < 2 ? low : high;
  return (band % 2 ? (second ? pair.w : pair.z) : (second ? pair.y : pair.x)) >> 2 * band;
}

KW_DEVICE float finish(int sum, const TokenFacts& token, float weight_scale, float bias) {
  const float product = sum - token.code_sum, scale = __fmul_rn(token.scale, weight_scale);
  return HAS_BIAS ? fmaf(product, scale, bias) : product * scale;
}

// Writes this thread's codes, 8 at a time, and returns their sum. Those past the row's end are 0.
template <typename AnyRow, typename Address>
KW_DEVICE int write_codes(const AnyRow& row, const ActivationRule& rule, bool wanted, Address address_of) {
  int sum = 0;
  row.each_step([&](int step, const Octet<X>& values) {
    const uint2 codes = rule.codes(values);
    sum = __dp4a((int)codes.x, 0x01010101, __dp4a((int)codes.y, 0x01010101, sum));
    if (wanted && row.room(step) > 0) *reinterpret_cast<uint2*>(address_of(row.column(step))) = codes;
  });
  return sum;
}
