// Two ways to spread scores over a histogram. Each gives a score a place from 0 to 1, and a better score never has a
// larger place. Exactness rests on that alone: how evenly they spread decides only the speed.
#pragma once
#include "common/warp.cuh"

constexpr int LOG_BINS = BINS == 2048 ? 11 : BINS == 1024 ? 10 : 9;
static_assert(BINS == 1 << LOG_BINS);

// floor(place * BINS), as the bits of a subnormal product. The last bin takes place 1 too, which gives BINS here.
KW_DEVICE uint32_t bin_of(float place) { return __float_as_uint(__fmul_rz(place, __uint_as_float(BINS))); }

// The places of one bin: from `from` up to, but without, `to`.
struct Places {
  float from, to;
  KW_DEVICE explicit Places(int bin) : from(bin * (1.0f / BINS)), to(bin == BINS - 1 ? 2 : from + 1.0f / BINS) {}
};

// Even steps in value, over a range that a sample suggests. The scale is positive and both numbers are finite.
struct ValueBins {
  float scale, offset;

  // Saturating sends NaN to 0, where it belongs.
  KW_DEVICE float place(float score) const { return __saturatef(__fmaf_rn(score, -scale, offset)); }
};

// 128 scores from all over a row, held by one warp.
struct Sample {
  static constexpr int EACH = 4;
  Bits bits[EACH];

  KW_DEVICE void load(const Row& row) {
#pragma unroll
    for (uint32_t i = 0, stratum = EACH * lane_number(); i < EACH; i++, stratum++)
      bits[i] = row.data[__umulhi(stratum << 25 | (stratum + 1) * 0x9e3779b9u >> 7, row.length)];
  }

  KW_DEVICE ValueBins bins(int length) const {
    constexpr float MASKED = 1e9f;  // what callers write for "never", when not infinity
    float lowest = KW_INFINITY, highest = -KW_INFINITY;
    int usable = 0;
#pragma unroll
    for (int i = 0; i < EACH; i++) {
      const float score = Scores::at(bits[i], 0);
      if (fabsf(score) < MASKED) lowest = fminf(lowest, score), highest = fmaxf(highest, score), usable++;
    }
    // The worst of the lanes' best scores lies near the median: low enough when under a fifth of the row is wanted.
    const bool few_wanted = warp_total(usable) * length >= 5 * K * 32 * EACH;
    const float low = score_of(warp_least(key_of(few_wanted && usable ? highest : lowest)));
    const float high = score_of(warp_greatest(key_of(highest)));
    const float span = (few_wanted ? 2 : 1.25f) * (high - low);
    const float scale = __fdividef(1, fmaxf(span, fmaxf(fabsf(high) * 0x1p-16f, 0x1p-100f)));
    const float offset = fmaf(low, scale, 1 - 4.0f / BINS);
    return fabsf(offset) < KW_INFINITY && scale > 0 ? ValueBins{scale, offset} : ValueBins{1, 0};
  }
};

struct KeyRange {
  uint32_t low, high;
};

// Even steps in key, from bin 1 on, for the scores of a bin that was too crowded. Better scores go to bin 0, and worse
// ones to the last.
struct KeyBins {
  KeyRange keys;
  int shift;

  KW_DEVICE explicit KeyBins(KeyRange keys) : keys(keys), shift(max(0, 32 - LOG_BINS - __clz(keys.high - keys.low))) {
    shift += (keys.high - keys.low) >> shift > BINS - 3;
  }

  KW_DEVICE float place(float score) const {
    const uint32_t key = key_of(score);
    const uint32_t bin = key > keys.high ? 0 : key < keys.low ? BINS : 1 + ((keys.high - key) >> shift);
    return __uint_as_float(0x3f800000 + (bin << (23 - LOG_BINS))) - 1;
  }
};
