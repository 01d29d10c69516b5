// What a selection is compiled for. The other headers take one of these as S.
#pragma once
#include "scores.cuh"

constexpr int MOST_CANDIDATES = 256;  // a bin with more is crowded

template <typename Scores>
struct RowOf {
  const typename Scores::Bits* data;
  int length;

  KW_DEVICE float operator[](int position) const { return Scores::at(data[position], 0); }
};

// K is the most that a row may want. SORT_SLOTS is room for sort.cuh. The rest are the tuning parameters.
template <typename Scores_, int K_, int THREADS_, int ITEMS_, int CLUSTER_, int BINS_, int SORT_SLOTS_ = 1>
struct Sizes {
  using Scores = Scores_;
  using Bits = typename Scores::Bits;
  using Row = RowOf<Scores>;
  static constexpr int K = K_, THREADS = THREADS_, ITEMS = ITEMS_, CLUSTER = CLUSTER_, BINS = BINS_;
  static constexpr int SORT_SLOTS = SORT_SLOTS_;

  static constexpr int WARPS = THREADS / 32;
  static constexpr int GROUPS = BINS / 8;  // the first threads each own a group of 8 bins
  // Up to this length a row stays with one block, since talking costs more than sharing saves.
  static constexpr int SOLO_LENGTH = THREADS * ITEMS < 8192 ? THREADS * ITEMS : 8192;

  static_assert(BINS == 512 || BINS == 1024 || BINS == 2048);
  static_assert(GROUPS <= THREADS, "each group of bins needs a thread");
};
