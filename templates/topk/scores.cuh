// The types that scores have, and their order: NaN first, then descending with both zeros equal, then by position.
#pragma once
#include "common/mma.cuh"

// `at` reads one of the scores in a word.
struct FloatScores {
  using Bits = uint32_t;
  static constexpr Bits MINUS_INFINITY = 0xff800000;
  static KW_DEVICE float at(uint32_t word, int) { return __uint_as_float(word); }
  static KW_DEVICE Bits from(float score) { return __float_as_uint(score); }
};

template <typename Element, uint16_t LOWEST>
struct ShortScores {
  using Bits = uint16_t;
  static constexpr Bits MINUS_INFINITY = LOWEST;
  static KW_DEVICE float at(uint32_t word, int half) {
    return half ? Element::unpack(word).y : Element::unpack(word).x;
  }
  static KW_DEVICE Bits from(float score) { return Element::pack(score, 0); }
};
using BFloat16Scores = ShortScores<BFloat16, 0xff80>;
using Float16Scores = ShortScores<Float16, 0xfc00>;

// Larger is better.
KW_DEVICE uint32_t key_of(float score) {
  const int bits = __float_as_int(__fadd_rn(score, 0));  // the sum has one zero, and one NaN: 0x7fffffff
  return bits ^ (bits >> 31 | 0x80000000);
}

KW_DEVICE float score_of(uint32_t key) { return __uint_as_float(key >> 31 ? key & 0x7fffffff : ~key); }

// A key and a position in one number. No two of a row are equal, and none is 0.
using Entry = uint64_t;
KW_DEVICE Entry entry_of(float score, int position) { return (Entry)key_of(score) << 32 | (uint32_t)~position; }
KW_DEVICE int position_of(Entry entry) { return ~(uint32_t)entry; }
