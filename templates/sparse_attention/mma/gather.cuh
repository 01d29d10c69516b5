// From global memory to shared: the queries, and tiles of keys.
#pragma once
#include "../packed.cuh"
#include "tiles.cuh"

namespace mma {

// Eight lanes take a head, 128 bytes at a time. A head past the last repeats it, and its results are dropped.
template <typename V>
struct QueryCopy {
  const uint16_t *latent, *rope;

  KW_DEVICE QueryCopy(const Queries& queries, const Place<V>& at) {
    const int head = min(at.first_head + (int)threadIdx.x / 8, V::HEADS - 1);
    latent = opaque(queries.latent.of(at.token, head) + threadIdx.x % 8 * 8);
    rope = opaque(queries.rope.of(at.token, head) + threadIdx.x % 8 * 8);
  }

  KW_DEVICE void start(Shared<V>& shared) const {
    if (threadIdx.x < 64 * V::HALVES) {
      const uint32_t to = shared_address(&shared.queries[threadIdx.x / 8][threadIdx.x % 8]);
#pragma unroll
      for (int step = 0; step < V::KEY_VECTORS / 8; step++)
        copy_async(to + 128 * step, step < VECTORS / 8 ? latent + 64 * step : rope);
    }
    copy_commit();
  }
};

// Fills the stages with the live tiles, in order.
template <typename V>
class Gather {
 public:
  KW_DEVICE Gather(Shared<V>& shared, const Inputs& inputs, const Place<V>& at, uint64_t live)
      : shared(shared), inputs(inputs), at(at), waiting(live) {
    static_assert(V::MASK != Mask::clamp || V::EXTRA_TOPK == 0, "the named slot might be the other cache's");
    if (V::MASK == Mask::clamp) {
      int word = 0;
      while (!shared.named.valid[word]) word++;
      named_slot = shared.named.slots[32 * word + __ffs(shared.named.valid[word]) - 1];
    }
  }

  // Every thread calls this once no thread reads the stage any more.
  KW_DEVICE void refill(int stage, bool is_first_use) {
    if ((is_first_use || V::TILES > V::STAGES) && waiting) {
      if constexpr (V::BULK) {
        if (!is_first_use || V::IS_PLANNED) fence_before_bulk_copy();
      }
      const int tile = lowest_tile<V>(waiting);
      const int* slots = shared.named.slots + tile * V::TILE_KEYS;
      waiting &= waiting - 1;
      if constexpr (V::BULK && V::IS_PACKED)
        fetch_packed_tile(
            packed(stage, 0), inputs, at, tile, [&](int key) { return slot_to_read(slots[key]); },
            shared_address(&shared.arrived[stage]));
      else if constexpr (V::BULK)
        copy_rows(stage, slots);
      else
        copy_vectors(stage, tile, slots);
    }
    if (!V::BULK) copy_commit();  // an empty group keeps the count that `wait` relies on
  }

  // For the copies that were committed before the first refill.
  KW_DEVICE void wait_for_queries() {
    copy_wait<V::BULK ? 0 : V::STAGES>();
    __syncthreads();
  }

  KW_DEVICE void wait(int stage, int parity) {
    if constexpr (V::BULK) {
      barrier_wait(shared_address(&shared.arrived[stage]), parity);
    } else {
      copy_wait<V::STAGES - 1>();
      __syncthreads();
    }
  }

  // Widens a packed stage that has arrived into keys[0].
  KW_DEVICE void widen(int stage, int tile) const {
    constexpr int PARTS = 8 / V::WARP_KEYS;
    const int key = warp_number() / PARTS * 8 + lane_number() % 8;
    const WideRow<V::SWIZZLE == Swizzle::permuted, 128> row = {
        shared_address(&shared.keys[0][key][vector_place<V>(key, 0)])};
    const int local = tile * V::TILE_KEYS + key;
    widen_key<V, PARTS>(packed(stage, key), shared.named.apart + local, at.is_extra(local), row, warp_number() % PARTS);
    __syncthreads();
  }

 private:
  static constexpr bool FILLS = V::MASK == Mask::zero_fill;
  static_assert(!V::BULK || !FILLS, "a bulk copy cannot write zeros");

  KW_DEVICE uint4* packed(int stage, int key) const {
    return shared.packed + (stage * V::TILE_KEYS + key) * V::STAGED_VECTORS;
  }
  KW_DEVICE int slot_to_read(int slot) const { return V::MASK == Mask::clamp && slot < 0 ? named_slot : slot; }

  // Eight lanes take a key, 128 bytes at a time.
  KW_DEVICE void copy_vectors(int stage, int tile, const int* slots) {
#pragma unroll
    for (int pass = 0; pass < V::TILE_KEYS / (V::THREADS / 8); pass++) {
      const int key = pass * (V::THREADS / 8) + threadIdx.x / 8;
      const int slot = slot_to_read(slots[key]);
      if (REDIRECTS<V> && slot < 0) continue;
      const uint32_t source = FILLS ? max(slot, 0) : slot;
      if constexpr (V::IS_PACKED) {
        const bool is_extra = at.is_extra(tile * V::TILE_KEYS + key);
        fetch_packed_key<V, FILLS>(packed(stage, key), inputs, is_extra, source, slot >= 0, policy);
      } else {
        copy_key(shared_address(&shared.keys[stage][key][vector_place<V>(key, threadIdx.x % 8)]), source, slot >= 0);
      }
    }
  }

  KW_DEVICE void copy_key(uint32_t to, uint32_t slot, bool wanted) {
    const int vector = threadIdx.x % 8;
    const uint16_t* latent = opaque(inputs.first.cache.latent_of(slot) + 8 * vector);
    const uint16_t* rope = inputs.first.cache.rope_of(slot) + 8 * vector;
#pragma unroll
    for (int step = 0; step < V::KEY_VECTORS / 8; step++) {
      const uint16_t* from = step < VECTORS / 8 ? latent + 64 * step : rope;
      if (FILLS)
        copy_async_or_zero(to + 128 * step, from, wanted, policy);
      else
        copy_async(to + 128 * step, from, policy);
    }
  }

  // One lane takes a key. A warp issues its lanes' copies one after another, so every warp takes a share.
  KW_DEVICE void copy_rows(int stage, const int* slots) {
    const int key = warp_number() * V::WARP_KEYS + lane_number();
    const int slot = lane_number() < V::WARP_KEYS ? slot_to_read(slots[key]) : -1;
    const uint32_t barrier = shared_address(&shared.arrived[stage]);
    const int keys = __popc(__ballot_sync(ALL_LANES, slot >= 0));
    if (lane_number() == 0) barrier_expect(barrier, keys * V::KEY_VECTORS * 16);
    if (slot >= 0) {
      const uint32_t to = shared_address(shared.keys[stage][key]);
      copy_bulk(to, inputs.first.cache.latent_of(slot), 2 * LATENT, barrier, policy);
      if (V::ROPE) copy_bulk(to + 2 * LATENT, inputs.first.cache.rope_of(slot), 2 * V::ROPE, barrier, policy);
    }
  }

  Shared<V>& shared;
  const Inputs& inputs;
  const Place<V>& at;
  const uint64_t policy = l2_policy<V::EVICT_FIRST>();
  uint64_t waiting;    // the live tiles not yet asked for
  int named_slot = 0;  // one that the row does name, to read in place of a masked one
};

}  // namespace mma
