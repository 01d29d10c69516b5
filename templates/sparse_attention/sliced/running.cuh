// A team's softmax, in base 2, which each of its warps repeats, and a warp's columns of the output.
//
// `top` follows a head's largest logit only once that is SLACK ahead, so that most tiles need no decay. The largest
// weight is then no longer 1 and gets rounded, so the result is divided by the total of the weights as they were
// rounded.
#pragma once
#include "multiply.cuh"

namespace sliced {

// A tile's numerators as the right side of a multiply, for each half.
template <typename V>
struct Numerators {
  uint2 at[V::HALVES];
};

template <typename V>
class Running {
 public:
  float4 sums[V::HALVES][FRAGMENTS] = {};

  KW_DEVICE Running() {
#pragma unroll
    for (float2& both : top) both = {LOWEST, LOWEST};
  }

  // `valid` has a bit for each key of the tile.
  KW_DEVICE Numerators<V> soften(const Dots<V>& dots, float scale, uint32_t valid, const Seat<V>& seat) {
    Dots<V> exponents;
    float most = -KW_INFINITY;
#pragma unroll
    for (int half = 0; half < V::HALVES; half++) {
      const float4& dot = dots.at[half];
      const float4 four = {fmaf(dot.x, scale, -top[half].x), fmaf(dot.y, scale, -top[half].y),
                           fmaf(dot.z, scale, -top[half].x), fmaf(dot.w, scale, -top[half].y)};
      const float own = fmaxf(fmaxf(four.x, four.y), fmaxf(four.z, four.w));
      most = half ? fmaxf(most, own) : own;
      exponents.at[half] = four;
    }
    if (V::HAS_MAX_LOGITS || __any_sync(ALL_LANES, most > SLACK || valid != ALL_VALID))
      exponents = mask_and_raise(dots, scale, valid >> seat.key);

    Numerators<V> weights;
#pragma unroll
    for (int half = 0; half < V::HALVES; half++) {
      const float4& four = exponents.at[half];
      weights.at[half] = {weigh(four.x, four.y, half), weigh(four.z, four.w, half)};
    }
    return weights;
  }

  KW_DEVICE void accumulate(const Numerators<V>& weights, const ValueFragments& values) {
#pragma unroll
    for (int i = 0; i < FRAGMENTS; i++) {
#pragma unroll
      for (int half = 0; half < V::HALVES; half++)
        BFloat16::mma(sums[half][i], values.at[i], weights.at[half].x, weights.at[half].y);
    }
  }

  KW_DEVICE void post_totals(Team<V>& team, const Seat<V>& seat) const {
    const auto total = [](float own) { return among_keys(own, [](float a, float b) { return a + b; }); };
    const float2 most = V::HAS_MAX_LOGITS ? largest_among_keys(largest) : float2{};
    const HeadTotals even = {top[0].x, total(totals.x), total(totals.z), most.x};
    const HeadTotals odd = {top[0].y, total(totals.y), total(totals.w), most.y};
    if (seat.slice >= V::HALVES || lane_number() >= 4) return;
    team.totals[8 * seat.slice + 2 * lane_number()] = even;
    team.totals[8 * seat.slice + 2 * lane_number() + 1] = odd;
  }

 private:
  static constexpr float SLACK = 16, LOWEST = -3.4028234e38f;  // from a `top` of -inf, a masked key's distance is NaN

  static KW_DEVICE float2 larger(const float2& a, const float2& b) { return {fmaxf(a.x, b.x), fmaxf(a.y, b.y)}; }

  template <typename Combine>
  static KW_DEVICE float among_keys(float own, Combine combine) {
#pragma unroll
    for (int step = 4; step < 32; step *= 2) own = combine(own, __shfl_xor_sync(ALL_LANES, own, step));
    return own;
  }

  static KW_DEVICE float2 largest_among_keys(const float2& own) {
    const auto most = [](float a, float b) { return fmaxf(a, b); };
    return {among_keys(own.x, most), among_keys(own.y, most)};
  }

  // The exponents of a tile that has a masked key, or a logit that is too far ahead. Bits 0 and 8 of `valid` are for
  // this lane's keys.
  KW_DEVICE Dots<V> mask_and_raise(Dots<V> logits, float scale, uint32_t valid) {
    const auto logit = [&](float dot, int bit) { return valid >> bit & 1 ? dot * scale : -KW_INFINITY; };
    float2 most[V::HALVES];
    bool is_ahead = false;
#pragma unroll
    for (int half = 0; half < V::HALVES; half++) {
      float4& four = logits.at[half];
      four = {logit(four.x, 0), logit(four.y, 0), logit(four.z, 8), logit(four.w, 8)};
      most[half] = larger({four.x, four.y}, {four.z, four.w});
      is_ahead |= fmaxf(most[half].x - top[half].x, most[half].y - top[half].y) > SLACK;
    }
    if (V::HAS_MAX_LOGITS) largest = larger(largest, most[0]);
    if (__any_sync(ALL_LANES, is_ahead)) raise(most);
#pragma unroll
    for (int half = 0; half < V::HALVES; half++)
      logits.at[half] = add(logits.at[half], {-top[half].x, -top[half].y, -top[half].x, -top[half].y});
    return logits;
  }

  KW_DEVICE void raise(const float2 (&most)[V::HALVES]) {
#pragma unroll
    for (int half = 0; half < V::HALVES; half++) {
      const float2 raised = larger(top[half], largest_among_keys(most[half]));
      const float2 decays = {exp2_fast(top[half].x - raised.x), exp2_fast(top[half].y - raised.y)};
      top[half] = raised;
      if (half == 0) totals = times(totals, decays);
#pragma unroll
      for (float4& sum : sums[half]) sum = times(sum, decays);
    }
  }

  KW_DEVICE uint32_t weigh(float first, float second, int half) {
    const float x = exp2_fast(first), y = exp2_fast(second);
    const uint32_t pair = BFloat16::pack(x, y);
    const float2 rounded = BFloat16::unpack(pair);
    if (half == 0) totals = add(totals, {x, y, rounded.x, rounded.y});
    return transpose_matrix(pair);
  }

  float2 top[V::HALVES];
  // Of this lane's keys, for the warp's first half alone. The totals of the weights as they were rounded are in z and
  // w.
  float2 largest = {-KW_INFINITY, -KW_INFINITY};
  float4 totals = {};
};

}  // namespace sliced
