// The online softmax, in base 2, on the fragments that both families' multiplies give: lane 4g + t holds two of every
// eight keys or columns, for head g in x and y, and for head g + 8 in z and w.
#pragma once
#include "common/mma.cuh"

template <typename V>
using Logits = float4[V::TILE_KEYS / 8];

// A tile's numerators as the left side of a multiply, [octet][half], and what the sums so far must be multiplied by.
template <typename V>
struct Weights {
  uint32_t at[V::TILE_KEYS / 8][2];
  float decay[2];
};

// What is known of one head's keys, in base 2. Both are -inf if it has none.
struct Summary {
  float log;      // the log-sum-exp
  float largest;  // logit, which is kept only if the caller wants it
};

struct Totals {
  float top[2], whole[2], divisor[2], largest[2];

  KW_DEVICE float scale(int half) const { return divisor[half] == 0 ? 0 : __fdividef(1, divisor[half]); }
  KW_DEVICE float log(int half) const { return top[half] + __log2f(whole[half]); }
  // `half` need not be a constant.
  KW_DEVICE Summary summary(int half) const { return {half ? log(1) : log(0), half ? largest[1] : largest[0]}; }
};

// LAZY is for take_lazily, where `top` follows the largest logit only once that is far ahead, so that most decays are
// exactly 1. The largest weight is then no longer 1 and gets rounded, so the result is divided by the total of the
// weights as they were rounded.
template <typename V, bool LAZY>
struct Softmax {
  using Element = typename V::Element;
  static constexpr int HALVES = V::HALVES, OCTETS = V::TILE_KEYS / 8, SLACK = LAZY ? 8 : 0;
  // Float16 would lose the weights far below 1. So `top` stays this far under the largest logit, and weights reach 2^15.
  // Rounding that difference up keeps them from passing it.
  static constexpr int HEADROOM = IS_BFLOAT16<Element> ? 0 : 15 - SLACK;
  static KW_DEVICE float top_for(float largest) { return HEADROOM ? __fadd_ru(largest, -HEADROOM) : largest; }

  float top[2] = {-KW_INFINITY, -KW_INFINITY};
  float total[2] = {}, rounded_total[2] = {}, largest[2] = {-KW_INFINITY, -KW_INFINITY};  // of this lane's keys only

  KW_DEVICE Weights<V> take(const Logits<V>& logits) {
    Weights<V> weights = {};
    Logits<V> exponents;
    raise(logits, weights, exponents);
    weigh(exponents, weights);
    return weights;
  }

  // The logits are `dots` times `scale`, and `mask(logits)` sets those of masked keys to -inf. A whole warp calls this.
  template <typename Masker>
  KW_DEVICE Weights<V> take_lazily(const Logits<V>& dots, float scale, Masker mask) {
    const auto shifted = [&](Logits<V>& to, float first, float second) {
#pragma unroll
      for (int i = 0; i < OCTETS; i++)
        to[i] = {fmaf(dots[i].x, scale, first), fmaf(dots[i].y, scale, first), fmaf(dots[i].z, scale, second),
                 fmaf(dots[i].w, scale, second)};
      mask(to);
    };
    Weights<V> weights = {{}, {1, 1}};
    Logits<V> exponents;
    shifted(exponents, -top[0], -top[1]);
    float most = -KW_INFINITY;
#pragma unroll
    for (const float4& four : exponents)
      most = fmaxf(most, fmaxf(fmaxf(four.x, four.y), HALVES > 1 ? fmaxf(four.z, four.w) : -KW_INFINITY));
    if (__any_sync(ALL_LANES, most > SLACK + HEADROOM)) {
      shifted(exponents, 0, 0);
      raise(exponents, weights, exponents);
    }
    weigh(exponents, weights);
    return weights;
  }

  KW_DEVICE Totals totals() const {
    Totals all = {
        {top[0], top[1]}, {total[0], total[1]}, {rounded_total[0], rounded_total[1]}, {largest[0], largest[1]}};
#pragma unroll
    for (int i = 0; i < 2 * HALVES; i++) {
      const int half = i % HALVES, distance = 1 + i / HALVES;
      const auto other = [&](float own) { return __shfl_xor_sync(ALL_LANES, own, distance); };
      all.whole[half] += other(all.whole[half]);
      all.divisor[half] = LAZY ? all.divisor[half] + other(all.divisor[half]) : all.whole[half];
      if (V::HAS_MAX_LOGITS) all.largest[half] = fmaxf(all.largest[half], other(all.largest[half]));
    }
    return all;
  }

 private:
  static KW_DEVICE float2 pair_of(const float4& four, int half) {
    return half ? float2{four.z, four.w} : float2{four.x, four.y};
  }

  static KW_DEVICE float largest_of(const Logits<V>& logits, int half, float most) {
#pragma unroll
    for (const float4& four : logits) most = fmaxf(most, fmaxf(pair_of(four, half).x, pair_of(four, half).y));
    return most;
  }

  // Brings `top` up to the largest logit so far, and gives the decays and each logit's distance from it.
  KW_DEVICE void raise(const Logits<V>& logits, Weights<V>& weights, Logits<V>& exponents) {
    float base[2] = {};
#pragma unroll
    for (int half = 0; half < HALVES; half++) {
      float most = largest_of(logits, half, HEADROOM ? -KW_INFINITY : top[half]);
      most = fmaxf(most, __shfl_xor_sync(ALL_LANES, most, 1));
      most = fmaxf(most, __shfl_xor_sync(ALL_LANES, most, 2));
      if (HEADROOM) most = fmaxf(top[half], top_for(most));
      base[half] = most == -KW_INFINITY ? 0 : most;  // before any valid key, -inf - -inf would be NaN
      weights.decay[half] = exp2_fast(top[half] - base[half]);
      top[half] = most;
      total[half] *= weights.decay[half], rounded_total[half] *= weights.decay[half];
    }
#pragma unroll
    for (int i = 0; i < OCTETS; i++)
      exponents[i] = {logits[i].x - base[0], logits[i].y - base[0], logits[i].z - base[1], logits[i].w - base[1]};
  }

  KW_DEVICE void weigh(const Logits<V>& exponents, Weights<V>& weights) {
#pragma unroll
    for (int half = 0; half < HALVES; half++) {
#pragma unroll
      for (int octet = 0; octet < OCTETS; octet++) {
        const float x = exp2_fast(pair_of(exponents[octet], half).x), y = exp2_fast(pair_of(exponents[octet], half).y);
        const float2 rounded = Element::unpack(weights.at[octet][half] = Element::pack(x, y));
        total[half] += x + y, rounded_total[half] += rounded.x + rounded.y;
      }
      if (V::HAS_MAX_LOGITS)
        largest[half] = fmaxf(largest[half], top[half] + largest_of(exponents, half, -KW_INFINITY));
    }
  }
};

template <int COUNT>
KW_DEVICE void decay_sums(float4 (&sums)[COUNT], float first, float second) {
#pragma unroll
  for (float4& sum : sums) sum = {sum.x * first, sum.y * first, sum.z * second, sum.w * second};
}

// One head's pairs from four fragments, in the order that output.cuh describes.
template <typename V>
KW_DEVICE uint4 normalised(const float4* sums, int half, float scale) {
  const auto pair = [&](int i) {
    return half ? V::Element::pack(sums[i].z * scale, sums[i].w * scale)
                : V::Element::pack(sums[i].x * scale, sums[i].y * scale);
  };
  return {pair(0), pair(1), pair(2), pair(3)};
}
