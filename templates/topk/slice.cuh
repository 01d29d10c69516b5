// One block's part of a row, read a chunk at a time into registers. A row may start at any element's address.
//
// A thread's item j * PER_VECTOR + e is element e of the chunk's vector j * THREADS + threadIdx.x.
#pragma once
#include "common/memory.cuh"

using Bits = Scores::Bits;
constexpr int PER_VECTOR = 16 / sizeof(Bits), PER_WORD = PER_VECTOR / 4;
constexpr int STRIPE = THREADS * PER_VECTOR;

struct Row {
  const Bits* data;
  int length;  // the scores that count
  int width;   // the scores that may be read

  KW_DEVICE float operator[](int position) const { return Scores::at(data[position], 0); }
};

template <int VECTORS_>
struct Slice {
  static constexpr int VECTORS = VECTORS_, COUNT = VECTORS * PER_VECTOR, CHUNK = VECTORS * STRIPE;
  static_assert(VECTORS >= 1 && COUNT <= 32, "a word has a bit for each of a thread's items");

  Row row;
  int origin;      // the position of the first vector, which may lie before the row
  int begin, end;  // positions
  int chunks;
  int first;       // the position of the chunk that is held
  uint32_t valid;  // a bit for each item from `begin` up to `end`. The others hold anything
  uint4 held[VECTORS] = {};

  KW_DEVICE Slice(const Row& row, int rank, int blocks) : row(row) {
    const int skew = (uint64_t)row.data % 16 / sizeof(Bits);
    const int share = blocks > 1 ? 128 * ((row.length + skew - 1u) / (128 * CLUSTER) + 1) : row.length + skew;
    origin = rank * share - skew;
    begin = max(origin, 0), end = max(begin, min(origin + share, row.length));
    chunks = max(end - origin - 1, 0) / (uint32_t)CHUNK + 1;
  }

  // These two are the same for every thread.
  KW_DEVICE bool is_whole() const { return first >= 0 && first + CHUNK <= end; }
  KW_DEVICE bool has_vector(int j) const { return first + j * STRIPE < end; }

  KW_DEVICE float item(int i) const {
    const uint4& v = held[i / PER_VECTOR];
    const uint32_t words[] = {v.x, v.y, v.z, v.w};
    return Scores::at(words[i % PER_VECTOR / PER_WORD], i % PER_WORD);
  }

  // The position of a thread's item, less that of its item 0.
  static KW_DEVICE int offset(uint32_t i) { return i / PER_VECTOR * STRIPE + i % PER_VECTOR; }
  KW_DEVICE int own_first() const { return first + threadIdx.x * PER_VECTOR; }

  KW_DEVICE void load(int chunk) {
    first = origin + chunk * CHUNK;
    const int own = own_first(), readable = min(end, row.width - PER_VECTOR + 1) - own;
    const uint4* vectors = opaque(reinterpret_cast<const uint4*>(row.data + own));
#pragma unroll
    for (int j = 0; j < VECTORS; j++)
      if (j * STRIPE < readable && (j > 0 || own >= 0)) held[j] = load_global(vectors + j * THREADS);

    const uint32_t left = max(end - own, 0), last = left / STRIPE, in_last = left % STRIPE;
    valid = __funnelshift_lc(~0u, 0, min(last * PER_VECTOR + min(in_last, PER_VECTOR), COUNT));
    if (__builtin_expect(own < 0, false)) held[0] = load_edge(own), valid &= ~0u << -own;
    if (__builtin_expect(in_last > 0 && (int)(last * STRIPE) >= readable && last < VECTORS, false)) {
      const uint4 edge = load_edge(own + last * STRIPE);
#pragma unroll
      for (int j = 0; j < VECTORS; j++)
        if (j == last) held[j] = edge;
    }
  }

 private:
  // A vector that sticks out of the row, shifted in an element at a time.
  KW_DEVICE uint4 load_edge(int at) const {
    constexpr int BITS = 8 * sizeof(Bits);
    uint4 v = {};
#pragma unroll 1
    for (int position = at; position < at + PER_VECTOR; position++) {
      const uint32_t next = (uint32_t)position < row.width ? row.data[position] : 0;
      v = {__funnelshift_rc(v.x, v.y, BITS), __funnelshift_rc(v.y, v.z, BITS), __funnelshift_rc(v.z, v.w, BITS),
           __funnelshift_rc(v.w, next, BITS)};
    }
    return v;
  }
};
