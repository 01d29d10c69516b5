// What sparse attention works on, whichever way it is computed.
//
// Headers take their sizes from a type. `S` is a shape, as `shape_constants` in scripts/kernels/common/attention.lua
// lists it, and `V` is a variant of one, which attention.cu defines.
#pragma once
#include "caches/cache.cuh"

enum class Mask { none, skip, predicate, zero_fill, clamp };
enum class Merge { none, kernel, cluster, cuts };
enum class Overlap { late, early, eager };
enum class Swizzle { none, padded, permuted };

// One of a sequence's tokens. Every sequence of a call has as many.
struct Token {
  int64_t sequence, step;

  KW_DEVICE Token(uint32_t number, const Divisor& steps)
      : sequence(steps.quotient(number)), step(steps.remainder(number)) {}
};

// A tensor with rows for each token, and perhaps each head. Strides count elements.
template <typename T>
struct Rows {
  T* first;
  int64_t sequence_stride, step_stride, head_stride;

  KW_DEVICE T* of(const Token& token, int head = 0) const {
    return first + token.sequence * sequence_stride + token.step * step_stride + head * head_stride;
  }
};

struct Queries {
  Rows<const uint16_t> latent, rope;
};

// A cache, and the slots of it that each token names.
struct List {
  Cache cache;
  Rows<const int> indices;
  int width;           // of a row of indices
  const int* lengths;  // for each sequence
};

// A token's row is its first list, and from S::EXTRA_START on, its extra one.
struct Inputs {
  Queries queries;
  List first, extra;
  Divisor steps;
  const float* sink;
  float sm_scale;

  KW_DEVICE float scale() const { return sm_scale * LOG2_E; }
};

// Whether a key needs code of its own: that for S::ExtraFormat.
template <typename S>
KW_DEVICE bool has_other_format(bool is_extra) {
  return S::ExtraFormat::BYTES != S::Format::BYTES && is_extra;
}

// The cache of any other key.
template <typename S>
KW_DEVICE Cache cache_in_first_format(const Inputs& inputs, bool is_extra) {
  Cache cache = inputs.first.cache;
  if (S::ExtraFormat::BYTES == S::Format::BYTES && is_extra) cache = inputs.extra.cache;
  return cache;
}
