// From global memory to shared: the queries, and tiles of keys.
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

// Fills the stages with the live tiles, in order.
class Gather {
 public:
  KW_DEVICE Gather(Shared& shared, const Cache& cache, uint64_t live) : shared(shared), cache(cache), waiting(live) {
    if (MASK == Mask::clamp) {
      int word = 0;
      while (!shared.named.valid[word]) word++;
      named_slot = shared.named.slots[32 * word + __ffs(shared.named.valid[word]) - 1];
    }
  }

  // Every thread calls this once no thread reads the stage any more.
  KW_DEVICE void refill(int stage, bool is_first_use) {
    if ((is_first_use || TILES > STAGES) && waiting) {
      if constexpr (BULK) {
        if (!is_first_use) fence_before_bulk_copy();
      }
      const int* slots = shared.named.slots + lowest_bit(waiting) * TILE_KEYS;
      waiting &= waiting - 1;
      if constexpr (BULK && FP8)
        copy_packed_in_bulk(
            packed(stage, 0), cache, [&](int key) { return slot_to_read(slots[key]); },
            shared_address(&shared.arrived[stage]));
      else if constexpr (BULK)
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

  // Widens an FP8 stage that has arrived into keys[0].
  KW_DEVICE void widen(int stage) const {
    constexpr int PARTS = 8 / WARP_KEYS;
    const int key = warp_number() / PARTS * 8 + lane_number() % 8;
    widen_key<PARTS, SWIZZLE == Swizzle::permuted, 128>(
        packed(stage, key), shared_address(&shared.keys[0][key][vector_place(key, 0)]), warp_number() % PARTS);
    __syncthreads();
  }

 private:
  KW_DEVICE uint4* packed(int stage, int key) const {
    return shared.packed + (stage * TILE_KEYS + key) * PACKED_VECTORS;
  }
  KW_DEVICE int slot_to_read(int slot) const { return MASK == Mask::clamp && slot < 0 ? named_slot : slot; }

  // Eight lanes take a key, 128 bytes at a time.
  KW_DEVICE void copy_vectors(int stage, const int* slots) {
#pragma unroll
    for (int pass = 0; pass < TILE_KEYS / (THREADS / 8); pass++) {
      const int key = pass * (THREADS / 8) + threadIdx.x / 8, vector = threadIdx.x % 8;
      const int slot = slot_to_read(slots[key]);
      if (REDIRECTS && slot < 0) continue;
      const uint32_t source = MASK == Mask::zero_fill ? max(slot, 0) : slot;
      if constexpr (FP8) {
        copy_packed<MASK == Mask::zero_fill>(packed(stage, key), cache.packed_of(source), slot >= 0, policy);
        continue;
      }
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
    const int key = warp_number() * WARP_KEYS + lane_number();
    const int slot = lane_number() < WARP_KEYS ? slot_to_read(slots[key]) : -1;
    const uint32_t barrier = shared_address(&shared.arrived[stage]);
    const int keys = __popc(__ballot_sync(ALL_LANES, slot >= 0));
    if (lane_number() == 0) barrier_expect(barrier, keys * KEY_VECTORS * 16);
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
