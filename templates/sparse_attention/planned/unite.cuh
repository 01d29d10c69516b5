// Finds the slots that several neighbouring tokens name, with two hash tables in shared memory.
//
// A slot's hash is one-to-one. Its top bits pick a cell, and the others are its tag. Of the slots that want a cell, the
// largest tag wins, so nothing depends on timing. The losers try the second table, and the few that lose there too are
// not united. The tokens that name a cell's slot mark it, and the first of them keeps its entry and speaks for the
// others.
#pragma once
#include "common/warp.cuh"

template <int BITS>
struct SlotTable {
  static constexpr int CELLS = 1 << BITS;
  static constexpr uint32_t MARKS = 0xff;  // a cell's bits below its tag: one for each token

  // After both tables, a cell for each lane takes what it has no use for: a branch round an atomic would cost more.
  alignas(16) uint32_t cells[2 * CELLS + 32];

  // A block barrier must follow.
  template <int THREADS>
  KW_DEVICE void clear() {
#pragma unroll 4
    for (int i = threadIdx.x; i < 2 * CELLS / 4; i += THREADS) reinterpret_cast<uint4*>(cells)[i] = {};
  }

  // The whole block calls this. `own` is the mark of this thread's token. An entry that another speaks for becomes -1.
  // A mark cannot count, so if a token names a slot twice, every entry stays its own token's alone.
  template <int COUNT>
  KW_DEVICE void unite(int (&slots)[COUNT], uint32_t (&owners)[COUNT], bool is_extra, uint32_t own) {
    static_assert(CELLS > MARKS);
    const uint32_t spare = 4 * (2 * CELLS + lane_number());
    const auto claim = [&](int i, int table) {
      const uint32_t hash = ((uint32_t)slots[i] + ((uint32_t)is_extra << 31)) * (table ? 0x85ebca6bu : 0x9e3779b1u);
      return Claim{4 * (table * CELLS + (hash >> (32 - BITS))), hash << BITS};
    };

    Claim claims[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      claims[i] = claim(i, 0);
      if (slots[i] < 0) claims[i].offset = spare;
      atomicMax(&cell(claims[i].offset), claims[i].tag);
    }
    __syncthreads();

#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      const bool has_lost = (cell(claims[i].offset) != claims[i].tag) & (slots[i] >= 0);
      if (has_lost) claims[i] = claim(i, 1);
      atomicMax(&cell(has_lost ? claims[i].offset : spare), claims[i].tag);
    }
    __syncthreads();

    uint32_t marked_before = 0;
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      const uint32_t mark = ((cell(claims[i].offset) ^ claims[i].tag) <= MARKS) & (slots[i] >= 0) ? own : 0;
      marked_before |= atomicOr(&cell(claims[i].offset), mark) & mark;
    }
    const uint32_t most_marks = __syncthreads_or(marked_before) ? 0 : MARKS;

#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      const uint32_t marks = cell(claims[i].offset) ^ claims[i].tag;
      owners[i] = marks <= most_marks ? marks | own : own;
      if (owners[i] & (own - 1)) slots[i] = -1;
    }
  }

 private:
  struct Claim {
    uint32_t offset, tag;  // the first in bytes
  };

  KW_DEVICE uint32_t& cell(uint32_t offset) { return *reinterpret_cast<uint32_t*>((uint8_t*)cells + offset); }
};
