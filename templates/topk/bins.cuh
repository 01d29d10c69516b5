// Two ways to spread scores over a histogram, whose bin 0 is the best. Each gives a score a grade, and a better score
// never has a lower grade. Exactness rests on that alone: how evenly they spread decides only the speed.
//
// A grade has 16 bits, so that one instruction handles two. `grades(a, b)` has a's in its low half.
#pragma once
#include "common/compare.cuh"
#include "sizes.cuh"

// The grades are the BINS bfloat16 numbers from 1 up, as bits. Bin b holds the grade BEST_GRADE - b.
constexpr uint32_t WORST_GRADE = 0x3f80, BOTH_HALVES = 0x10001;
template <typename S>
constexpr uint32_t BEST_GRADE = WORST_GRADE + S::BINS - 1;

// Steps that widen with the distance above a floor, 128 to each doubling. So they are fine near the floor, and still
// tell the scores of a long tail apart. The scale is positive and both numbers are finite.
template <typename S>
struct ValueBins {
  float scale, offset;

  KW_DEVICE uint32_t grades(float a, float b) const {
    const uint32_t rounded = BFloat16::pack(__fmaf_rn(a, scale, offset), __fmaf_rn(b, scale, offset));
    const uint32_t capped = lesser_halves(rounded, BEST_GRADE<S> * BOTH_HALVES);  // first, so that NaN is the best
    return greater_halves(capped, WORST_GRADE * BOTH_HALVES);
  }
};

struct KeyRange {
  uint32_t low, high;
};

// Even steps in key, from bin 1 on, for the scores of a bin that was too crowded. Better scores go to bin 0, and worse
// ones to the last.
template <typename S>
struct KeyBins {
  KeyRange keys;
  int shift;

  KW_DEVICE explicit KeyBins(KeyRange keys)
      : keys(keys), shift(max(0, __clz(S::BINS - 1) - __clz(keys.high - keys.low))) {
    shift += (keys.high - keys.low) >> shift > S::BINS - 3;
  }

  KW_DEVICE uint32_t grades(float a, float b) const { return grade(a) + (grade(b) << 16); }

 private:
  KW_DEVICE uint32_t grade(float score) const {
    const uint32_t key = key_of(score);
    const uint32_t between = BEST_GRADE<S> - 1 - ((keys.high - key) >> shift);
    return key > keys.high ? BEST_GRADE<S> : key < keys.low ? WORST_GRADE : between;
  }
};
