// From global memory to shared: the queries, a row of indices, and tiles of keys.
#pragma once

// Eight lanes take a head, 128 bytes at a time. A head past the last repeats it, and its results are dropped.
struct QueryCopy {
  const uint16_t *latent, *rope;

  KW_DEVICE QueryCopy(const Queries& queries, const Place& at) {
    const int head = min(at.first_head + (int)threadIdx.x / 8, HEADS - 1);
    latent = opaque(queries.latent_of(at.token, head) + threadIdx.x % 8 * 8);
    rope = opaque(queries.rope_of(at.token, head) + threadIdx.x % 8 * 8);
  }

  KW_DEVICE void start(Shared& shared) const {
    if (threadIdx.x < 64 * HALVES) {
      const uint32_t to = shared_address(&shared.queries[threadIdx.x / 8][threadIdx.x % 8]);
#pragma unroll
      for (int step = 0; step < KEY_VECTORS / 8; step++)
        copy_async(to + 128 * step, step < VECTORS / 8 ? latent + 64 * step : rope);
    }
    copy_commit();
  }
};

struct Indices {
  static constexpr int COUNT = cdiv(32 * SLOT_WORDS, THREADS);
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
KW_DEVICE Indices load_indices(const int* first, const int* lengths, const Place& at) {
  Indices indices;
#pragma unroll
  for (int i = 0; i < Indices::COUNT; i++) {
    const int local = i * THREADS + threadIdx.x;
    const bool exists = local < 16 * SPLIT_CHUNKS && position_in_row(local, at.split) < TOPK;
    indices.at[i] = exists ? load_global(first + position_in_row(i * THREADS, 0)) : -1;
  }
  indices.length = HAS_LENGTHS ? load_global(lengths + at.token) : TOPK;
  return indices;
}

KW_DEVICE uint32_t valid_bits_of_tile(const Shared& shared, int tile) {
  return TILE_KEYS == 32 ? shared.valid[tile] : shared.valid[tile / 2] >> (tile % 2 * 16) & 0xffff;
}

// Puts the split's slots in shared memory. Returns a bit for each tile to work on: none when no key is valid.
KW_DEVICE uint64_t stage_slots(Shared& shared, const Cache& cache, const Indices& indices, const Place& at) {
  constexpr bool SKIPS = MASK == Mask::skip && TILES > 1;
  bool any = false;
#pragma unroll
  for (int i = 0; i < Indices::COUNT; i++) {
    const int local = i * THREADS + threadIdx.x;
    const bool valid = MASK == Mask::none || (cache.holds(indices.at[i]) &&
                                              (!HAS_LENGTHS || position_in_row(local, at.split) < indices.length));
    const bool in_share = local < 32 * SLOT_WORDS;
    any |= valid;
    if (in_share) shared.slots[local] = valid ? indices.at[i] : -1;
    if (SKIPS || MASK == Mask::clamp) {
      const uint32_t bits = __ballot_sync(ALL_LANES, valid);
      if (in_share && lane_id() == 0) shared.valid[local / 32] = bits;
    }
  }
  if (!SKIPS) return __syncthreads_or(any) ? ~0ull >> (64 - TILES) : 0;

  __syncthreads();
  uint64_t live = 0;
#pragma unroll
  for (int first = 0; first < TILES; first += 32) {
    const int tile = first + lane_id();
    live |= (uint64_t)__ballot_sync(ALL_LANES, tile < TILES && valid_bits_of_tile(shared, tile)) << first;
  }
  return live;
}

// Fills the stages with the live tiles, in order.
class Gather {
 public:
  KW_DEVICE Gather(Shared& shared, const Cache& cache, uint64_t live) : shared(shared), cache(cache), waiting(live) {
    if (MASK == Mask::clamp) {
      int word = 0;
      while (!shared.valid[word]) word++;
      named_slot = shared.slots[32 * word + __ffs(shared.valid[word]) - 1];
    }
  }

  // Every thread calls this once no thread reads the stage any more.
  KW_DEVICE void refill(int stage, bool is_first_use) {
    if ((is_first_use || TILES > STAGES) && waiting) {
      const int* slots = shared.slots + lowest_bit(waiting) * TILE_KEYS;
      waiting &= waiting - 1;
      if constexpr (BULK)
        copy_rows(stage, slots);
      else
        copy_vectors(stage, slots);
    }
    if (!BULK) copy_commit();  // an empty group keeps the count that `wait` relies on
  }

  // For the copies that were committed before the first refill.
  KW_DEVICE void wait_for_queries() {
    copy_wait<BULK ? 0 : STAGES>();
    __syncthreads();
  }

  KW_DEVICE void wait(int stage, int parity) {
    if constexpr (BULK) {
      barrier_wait(shared_address(&shared.arrived[stage]), parity);
    } else {
      copy_wait<STAGES - 1>();
      __syncthreads();
    }
  }

 private:
  KW_DEVICE int slot_to_read(int slot) const { return MASK == Mask::clamp && slot < 0 ? named_slot : slot; }

  // Eight lanes take a key, 128 bytes at a time.
  KW_DEVICE void copy_vectors(int stage, const int* slots) {
#pragma unroll
    for (int pass = 0; pass < TILE_KEYS / (THREADS / 8); pass++) {
      const int key = pass * (THREADS / 8) + threadIdx.x / 8, vector = threadIdx.x % 8;
      const int slot = slot_to_read(slots[key]);
      if (REDIRECTS && slot < 0) continue;
      const uint32_t source = MASK == Mask::zero_fill ? max(slot, 0) : slot;
      const uint16_t *latent = opaque(cache.latent_of(source) + 8 * vector), *rope = cache.rope_of(source) + 8 * vector;
      const uint32_t to = shared_address(&shared.keys[stage][key][vector_place(key, vector)]);
#pragma unroll
      for (int step = 0; step < KEY_VECTORS / 8; step++) {
        const uint16_t* from = step < VECTORS / 8 ? latent + 64 * step : rope;
        if (MASK == Mask::zero_fill)
          copy_async_or_zero(to + 128 * step, from, slot >= 0, policy);
        else
          copy_async(to + 128 * step, from, policy);
      }
    }
  }

  // One lane takes a key. A warp issues its lanes' copies one after another, so every warp takes a share.
  KW_DEVICE void copy_rows(int stage, const int* slots) {
    constexpr int WARP_KEYS = TILE_KEYS / WARPS;
    const int key = warp_id() * WARP_KEYS + lane_id();
    const int slot = lane_id() < WARP_KEYS ? slot_to_read(slots[key]) : -1;
    const uint32_t barrier = shared_address(&shared.arrived[stage]);
    const int keys = __popc(__ballot_sync(ALL_LANES, slot >= 0));
    if (lane_id() == 0) barrier_expect(barrier, keys * KEY_VECTORS * 16);
    if (slot >= 0) {
      const uint32_t to = shared_address(shared.keys[stage][key]);
      copy_bulk(to, cache.latent_of(slot), 2 * LATENT, barrier, policy);
      if (ROPE) copy_bulk(to + 2 * LATENT, cache.rope_of(slot), 2 * ROPE, barrier, policy);
    }
  }
  static_assert(!BULK || MASK != Mask::zero_fill, "a bulk copy cannot write zeros");

  Shared& shared;
  const Cache& cache;
  const uint64_t policy = l2_policy<EVICT_FIRST>();
  uint64_t waiting;    // the live tiles not yet asked for
  int named_slot = 0;  // one that the row does name, to read in place of a masked one
};
