// The online softmax, in base 2, on the fragments that both families' multiplies give: lane 4g + t holds two of every
// eight keys or columns, for head g in x and y, and for head g + 8 in z and w.
#pragma once

// A tile's numerators as the left side of a multiply, [octet][half], and what the sums so far must be multiplied by.
struct Weights {
  uint32_t at[TILE_KEYS / 8][2];
  float decay[2];
};

struct Totals {
  float top[2], whole[2], divisor[2];

  KW_DEVICE float scale(int half) const { return divisor[half] == 0 ? 0 : __fdividef(1, divisor[half]); }
  KW_DEVICE float log(int half) const { return top[half] + __log2f(whole[half]); }
};

// If LAZY, `top` follows the largest logit only once that is far ahead, so most decays are exactly 1. The largest weight
// is then no longer 1 and gets rounded, so the result is divided by the total of the weights as they were rounded.
template <bool LAZY>
struct Softmax {
  float top[2] = {-KW_INFINITY, -KW_INFINITY};
  float total[2] = {}, rounded_total[2] = {};  // of this lane's keys only

  // A sink is a logit with no value, which the first split takes in before any key.
  KW_DEVICE Softmax(const float* sink, const Place& at) {
#pragma unroll
    for (int half = 0; half < HALVES; half++) {
      if (!HAS_SINK || at.split != 0 || !at.has(at.head(half))) continue;
      top[half] = sink[at.head(half)] * LOG2_E;
      total[half] = rounded_total[half] = lane_number() % 4 == 0;
    }
  }

  KW_DEVICE Weights take(const float4 (&logits)[TILE_KEYS / 8]) {
    constexpr float SLACK = 8;  // a weight of up to 256 fits in either type
    Weights weights = {};
#pragma unroll
    for (int half = 0; half < HALVES; half++) {
      const auto pair_of = [&](const float4& four) { return half ? float2{four.z, four.w} : float2{four.x, four.y}; };
      float most = top[half];
#pragma unroll
      for (const float4& four : logits) most = fmaxf(most, fmaxf(pair_of(four).x, pair_of(four).y));
      most = fmaxf(most, __shfl_xor_sync(ALL_LANES, most, 1));
      most = fmaxf(most, __shfl_xor_sync(ALL_LANES, most, 2));
      if (LAZY && most - top[half] <= SLACK) most = top[half];
      const float base = most == -KW_INFINITY ? 0 : most;  // before any valid key, -inf - -inf would be NaN
      weights.decay[half] = exp2_fast(top[half] - base);
      top[half] = most;
      total[half] *= weights.decay[half], rounded_total[half] *= weights.decay[half];
#pragma unroll
      for (int octet = 0; octet < TILE_KEYS / 8; octet++) {
        const float x = exp2_fast(pair_of(logits[octet]).x - base), y = exp2_fast(pair_of(logits[octet]).y - base);
        const float2 rounded = Element::unpack(weights.at[octet][half] = Element::pack(x, y));
        total[half] += x + y, rounded_total[half] += rounded.x + rounded.y;
      }
    }
    return weights;
  }

  KW_DEVICE Totals totals() const {
    Totals all = {{top[0], top[1]}, {total[0], total[1]}, {rounded_total[0], rounded_total[1]}};
#pragma unroll
    for (int i = 0; i < 2 * HALVES; i++) {
      const int half = i % HALVES, distance = 1 + i / HALVES;
      all.whole[half] += __shfl_xor_sync(ALL_LANES, all.whole[half], distance);
      all.divisor[half] =
          LAZY ? all.divisor[half] + __shfl_xor_sync(ALL_LANES, all.divisor[half], distance) : all.whole[half];
    }
    return all;
  }
};

template <int COUNT>
KW_DEVICE void decay_sums(float4 (&sums)[COUNT], float first, float second) {
#pragma unroll
  for (float4& sum : sums) sum = {sum.x * first, sum.y * first, sum.z * second, sum.w * second};
}

// One head's pairs from four fragments, in the order that merge.cuh describes.
KW_DEVICE uint4 normalised(const float4* sums, int half, float scale) {
  const auto pair = [&](int i) {
    return half ? Element::pack(sums[i].z * scale, sums[i].w * scale)
                : Element::pack(sums[i].x * scale, sums[i].y * scale);
  };
  return {pair(0), pair(1), pair(2), pair(3)};
}
