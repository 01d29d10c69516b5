// From a row of indices to the slots that a split reads, and the keys that it masks. The block's first GATHER_THREADS
// threads do this.
#pragma once

constexpr int SLOT_WORDS = cdiv(TILES * TILE_KEYS, 32);

KW_DEVICE int lowest_bit(uint64_t bits) {
  return TILES == 1 ? 0 : (TILES <= 32 ? __ffs((uint32_t)bits) : __ffsll(bits)) - 1;
}

struct alignas(8) Slots {
  int slots[32 * SLOT_WORDS];  // this split's share of the row, with -1 for a masked key
  uint32_t valid[SLOT_WORDS];  // a bit for each of them

  KW_DEVICE uint64_t valid_bits_of_tile(int tile) const {
    if (TILE_KEYS == 64) return (uint64_t)valid[2 * tile + 1] << 32 | valid[2 * tile];
    return TILE_KEYS == 32 ? valid[tile] : valid[tile / 2] >> (tile % 2 * 16) & 0xffff;
  }

  // A bit for each tile that has a valid key. A whole warp asks.
  KW_DEVICE uint64_t live_tiles() const {
    uint64_t live = 0;
#pragma unroll
    for (int first = 0; first < TILES; first += 32) {
      const int tile = first + lane_number();
      live |= (uint64_t)__ballot_sync(ALL_LANES, tile < TILES && valid_bits_of_tile(tile)) << first;
    }
    return live;
  }
};

// COUNT of a thread's entries, from the split's entry `from` + threadIdx.x on, GATHER_THREADS apart.
template <int COUNT>
struct Indices {
  int at[COUNT];
  int length;
};

// Where a split's entry number `local` is in the row.
KW_DEVICE int position_in_row(int local, int split) {
  return 16 * (INTERLEAVED ? local / 16 * SPLITS + split : split * SPLIT_CHUNKS + local / 16) + local % 16;
}

KW_DEVICE const int* first_index(const int* row, const Place& at) {
  return opaque(row + position_in_row(threadIdx.x, at.split));
}

// Only starts the loads, so that the queries' copies can follow without waiting.
template <int COUNT>
KW_DEVICE Indices<COUNT> load_indices(const int* first, const int* lengths, const Place& at, int from) {
  Indices<COUNT> indices;
  first += position_in_row(from, 0);
#pragma unroll
  for (int i = 0; i < COUNT; i++) {
    const int local = from + i * GATHER_THREADS + threadIdx.x;
    const bool exists = local < 16 * SPLIT_CHUNKS && position_in_row(local, at.split) < TOPK;
    indices.at[i] = exists ? load_global(first + position_in_row(i * GATHER_THREADS, 0)) : -1;
  }
  indices.length = HAS_LENGTHS ? load_global(lengths + at.token) : TOPK;
  return indices;
}

// Puts the slots in shared memory, with their bits if WITH_BITS. Returns whether any of this thread's is valid.
template <bool WITH_BITS, int COUNT>
KW_DEVICE bool stage_slots(Slots& named, const Cache& cache, const Indices<COUNT>& indices, const Place& at, int from) {
  bool any = false;
#pragma unroll
  for (int i = 0; i < COUNT; i++) {
    const int local = from + i * GATHER_THREADS + threadIdx.x;
    const bool valid = MASK == Mask::none || (cache.holds(indices.at[i]) &&
                                              (!HAS_LENGTHS || position_in_row(local, at.split) < indices.length));
    const bool in_share = local < 32 * SLOT_WORDS;
    any |= valid;
    if (in_share) named.slots[local] = valid ? indices.at[i] : -1;
    if (WITH_BITS) {
      const uint32_t bits = __ballot_sync(ALL_LANES, valid);
      if (in_share && lane_number() == 0) named.valid[local / 32] = bits;
    }
  }
  return any;
}
