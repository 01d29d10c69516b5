// Where results go. A row is one head of one token, counted through the whole call.
//
// A row's values stay in the order that the lanes hold them, so that each lane moves whole vectors: of every 32
// columns, vector t holds pairs t, t + 4, t + 8 and t + 12.
#pragma once
#include "common/memory.cuh"
#include "place.cuh"
#include "softmax.cuh"

// The sink is one more logit, with no value. It comes in only here, once a row's keys are summed up.
template <typename S>
struct Output {
  Rows<uint32_t> values;  // its strides count 16-bit elements, and are not passed for a dense one
  Divisor steps;
  float *lse, *max_logits;
  const float* sink;

  // Not for a kernel of many small blocks, which would queue for the one line.
  KW_DEVICE void prefetch_sink(int head) const {
    if (S::HAS_SINK) prefetch_to_l1(sink + (uint32_t)head % S::HEADS);
  }

  // The part of the softmax that the sink leaves to the keys. `head` may count on past the last.
  KW_DEVICE float keys_share(int head, float log) const {
    if (!S::HAS_SINK) return 1;
    const float ahead = sink[(uint32_t)head % S::HEADS] * LOG2_E - log;
    return log == -KW_INFINITY ? 0 : __fdividef(1, 1 + exp2_fast(ahead));
  }

  KW_DEVICE void write_summary(int64_t row, const Summary& keys) const {
    const float log = S::NATURAL_LOG ? keys.log * LN_2 : keys.log;
    if (S::FLASH_MLA)
      lse[row] = log == -KW_INFINITY ? KW_INFINITY : log;
    else
      lse[row] = S::HAS_SINK ? with_sink(log, sink[(uint32_t)row % S::HEADS]) : log;
    if (S::HAS_MAX_LOGITS) max_logits[row] = keys.largest * LN_2;
  }

  // From a row to the next head's, in pairs.
  KW_DEVICE int64_t head_pairs() const { return S::IS_GENERAL ? values.head_stride >> 1 : LATENT / 2; }

  // Where a vector's first pair goes. The vector 4 further on is 16 pairs further on.
  KW_DEVICE uint32_t* place(int64_t row, int vector) const {
    return opaque(first_pair(row) + vector / 4 * 16 + vector % 4);
  }

  KW_DEVICE uint32_t* first_pair(int64_t row) const {
    if (!S::IS_GENERAL) return values.first + row * (LATENT / 2);
    const Rows<uint16_t> elements = {(uint16_t*)values.first, values.sequence_stride, values.step_stride,
                                     values.head_stride};
    return (uint32_t*)elements.of(Token((uint32_t)row / S::HEADS, steps), (uint32_t)row % S::HEADS);
  }

 private:
  // In the base of the result, so that a sink near the largest float32 does not overflow.
  static KW_DEVICE float with_sink(float log, float natural_sink) {
    const float other = S::NATURAL_LOG ? natural_sink : natural_sink * LOG2_E, top = log < other ? other : log;
    if (fabsf(top) == KW_INFINITY) return top;
    const float more = __log2f(1 + exp2_fast(-fabsf(log - other) * (S::NATURAL_LOG ? LOG2_E : 1)));
    return top + (S::NATURAL_LOG ? more * LN_2 : more);
  }
};

KW_DEVICE void write_pairs(uint32_t* to, const uint4& values) {
  store_global(to, values.x);
  store_global(to + 4, values.y);
  store_global(to + 8, values.z);
  store_global(to + 12, values.w);
}

// The same by a whole warp, which first trades pairs so that each lane stores one piece. It is for long results.
KW_DEVICE void write_pairs_together(uint32_t* to, uint4 v, bool wanted) {
  const auto trade = [](uint32_t& kept_by_low, uint32_t& kept_by_high, int distance) {
    const bool is_high = threadIdx.x & distance;
    const uint32_t got = __shfl_xor_sync(ALL_LANES, is_high ? kept_by_low : kept_by_high, distance);
    kept_by_low = is_high ? got : kept_by_low, kept_by_high = is_high ? kept_by_high : got;
  };
  trade(v.x, v.y, 1), trade(v.z, v.w, 1), trade(v.x, v.z, 2), trade(v.y, v.w, 2);
  if (wanted) store_global(reinterpret_cast<uint4*>(to + 3 * (threadIdx.x % 4)), v);
}

// What splits and pieces leave for the merge kernel. One with no weight need write only its summary.
template <typename V>
struct Partials {
  static constexpr int ROW_FLOATS = V::SPLITS * (1 + V::HAS_MAX_LOGITS);

  uint4* values;
  float* logs;  // each of a row's splits has one, and then each has its largest logit, if that is wanted

  KW_DEVICE void write_summary(const Place<V>& at, int head, const Summary& keys) const {
    logs[at.partial_row(head) * ROW_FLOATS + at.split] = keys.log;
    if (V::HAS_MAX_LOGITS) logs[at.partial_row(head) * ROW_FLOATS + V::SPLITS + at.split] = keys.largest;
  }

  // For a lane's first head.
  KW_DEVICE uint4* place(const Place<V>& at, int vector) const {
    return opaque(values + (at.partial_row(at.head(0)) * V::SPLITS + at.split) * VECTORS + vector);
  }

  static KW_DEVICE void write(uint4* first, int half, int vectors_on, const uint4& pairs) {
    store_global(first + half * 8 * V::SPLITS * VECTORS + vectors_on, pairs);
  }
};
