// One block's part of a row, read a chunk at a time into registers. A row may start at any element's address, and
// nothing outside it is read.
//
// A thread's item j * PER_VECTOR + e is element e of the chunk's vector j * THREADS + threadIdx.x. The few scores
// before the first whole vector and after the last are loose: the block's last threads hold one each.
#pragma once
#include "common/memory.cuh"
#include "sizes.cuh"

template <typename S, int ITEMS_ = S::ITEMS>
struct Slice {
  using Bits = typename S::Bits;
  static constexpr int ITEMS = ITEMS_, PER_VECTOR = 16 / sizeof(Bits), PER_WORD = PER_VECTOR / 4;
  static constexpr int VECTORS = ITEMS / PER_VECTOR, CHUNK_VECTORS = VECTORS * S::THREADS;
  static_assert(VECTORS >= 1 && ITEMS <= 32, "a word has a bit for each of a thread's items");

  typename S::Row row;
  int begin, end;       // positions
  int origin, vectors;  // the position of the first whole vector, and how many there are
  int last_chunk;
  int loose_position = -1;
  Bits loose_bits = 0;
  int own_vector;            // the number of this thread's first vector in the chunk that is held
  uint4 held[VECTORS] = {};  // or, in a caller's loop, what a load skips would stay alive from the row before

  KW_DEVICE Slice(const typename S::Row& row, int rank, int blocks) : row(row) {
    const int head = min((int)(-(uint64_t)row.data % 16 / sizeof(Bits)), row.length);
    const int all = (uint32_t)(row.length - head) / PER_VECTOR;
    const int share = blocks > 1 ? 32 * ((all + 32u * S::CLUSTER - 1) / (32 * S::CLUSTER)) : all;
    const int first = min(rank * share, all);
    origin = head + first * PER_VECTOR;
    vectors = min(share, all - first);
    begin = rank == 0 ? 0 : origin;
    end = rank == blocks - 1 ? row.length : origin + vectors * PER_VECTOR;
    last_chunk = (uint32_t)max(vectors - 1, 0) / CHUNK_VECTORS;
  }

  // Every chunk but the last is WHOLE.
  template <bool WHOLE = false>
  KW_DEVICE void load(int chunk) {
    own_vector = chunk * CHUNK_VECTORS + threadIdx.x;
    const uint4* own = opaque(reinterpret_cast<const uint4*>(row.data + origin) + own_vector);
#pragma unroll
    for (int j = 0; j < VECTORS; j++)
      if (WHOLE || has_vector(j)) held[j] = load_global(own + j * S::THREADS);
  }

  KW_DEVICE void load_loose() {
    const int number = S::THREADS - 1 - threadIdx.x;
    if (number >= 2 * PER_VECTOR) return;
    const int position = begin + number + (begin + number < origin ? 0 : vectors * PER_VECTOR);
    if (position >= end) return;
    loose_position = position;
    loose_bits = row.data[position];
  }

  KW_DEVICE bool has_vector(int j) const { return j * S::THREADS < vectors - own_vector; }
  KW_DEVICE bool has_loose() const { return loose_position >= 0; }
  KW_DEVICE float loose() const { return S::Scores::at(loose_bits, 0); }
  KW_DEVICE float item(int i) { return S::Scores::at(word(i), i % PER_WORD); }

  // The position of a thread's item 0, and how far after it item i lies.
  KW_DEVICE int own_first() const { return origin + own_vector * PER_VECTOR; }
  static KW_DEVICE int offset(uint32_t i) { return i + i / PER_VECTOR * (S::THREADS - 1) * PER_VECTOR; }

  // Calls `visit(i)` for this thread's even items. An odd item is there whenever the one before it is.
  template <typename Visit>
  KW_DEVICE void for_pairs(Visit visit) const {
#pragma unroll
    for (int j = 0; j < VECTORS; j++) {
      if (!has_vector(j)) break;
#pragma unroll
      for (int e = 0; e < PER_VECTOR; e += 2) visit(j * PER_VECTOR + e);
    }
  }

  // The word that holds an item. Once a pair is graded, its even item's word holds the two grades instead.
  KW_DEVICE uint32_t& word(int i) {
    uint4& v = held[i / PER_VECTOR];
    const int number = i % PER_VECTOR / PER_WORD;
    return number == 0 ? v.x : number == 1 ? v.y : number == 2 ? v.z : v.w;
  }

  template <typename Bins>
  KW_DEVICE void grade_pair(const Bins& bins, int i) {
    word(i) = bins.grades(item(i), item(i + 1));
  }

  // Without a loose score, less than any grade.
  template <typename Bins>
  KW_DEVICE uint32_t loose_grade(const Bins& bins) const {
    return has_loose() ? bins.grades(loose(), loose()) >> 16 : 0;
  }
};
