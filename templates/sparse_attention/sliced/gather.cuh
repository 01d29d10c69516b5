// From global memory to shared: the queries, and each team's tiles of keys.
#pragma once
#include "tiles.cuh"

namespace sliced {

// Eight lanes take a head, 128 bytes at a time. A head past the last repeats it, and its results are dropped.
template <typename V>
KW_DEVICE void copy_queries(Shared<V>& shared, const Queries& queries, const Place<V>& at) {
  if (threadIdx.x < 64 * V::HALVES) {
    const int head = min(at.first_head + (int)threadIdx.x / 8, V::HEADS - 1), first = threadIdx.x % 8 * 8;
    const uint16_t* latent = opaque(queries.latent.of(at.token, head) + first);
    const uint32_t to = shared_address(&shared.queries[threadIdx.x / 8][threadIdx.x % 8]);
#pragma unroll
    for (int step = 0; step < VECTORS / 8; step++) copy_async(to + 128 * step, latent + 64 * step);
    if (V::ROPE) copy_async(to + 16 * VECTORS, queries.rope.of(at.token, head) + first);
  }
  copy_commit();
}

// Each thread finds the tokens of the slots that it staged, so that the loop over tiles works out no address. A masked
// key reads a valid one of its tile: that is as finite as the result, and one slot for all blocks would make them
// queue.
template <typename V>
KW_DEVICE void find_tokens(Shared<V>& shared, const Inputs& inputs, const Place<V>& at) {
#pragma unroll
  for (int first = 0; first < 32 * V::SLOT_WORDS; first += V::THREADS) {
    const int local = first + threadIdx.x;
    if (local >= 32 * V::SLOT_WORDS) break;
    int slot = shared.named.slots[local];
    const uint32_t valid = __ballot_sync(ALL_LANES, slot >= 0) & ALL_VALID << (lane_number() & TILE_KEYS);
    slot = __shfl_sync(ALL_LANES, slot, slot >= 0 ? lane_number() : __ffs(valid) - 1);
    const bool is_extra = at.is_extra(local);
    shared.tokens[local] =
        has_other_format<V>(is_extra)
            ? inputs.extra.cache.template packed_of<typename V::ExtraFormat>(slot)
            : cache_in_first_format<V>(inputs, is_extra).template packed_of<typename V::Format>(slot);
  }
}

// Fills a team's stages with its tiles, in order. Each warp asks for a few of a tile's keys.
template <typename V>
class Gather {
 public:
  KW_DEVICE Gather(Shared<V>& shared, const Inputs& inputs, const Place<V>& at, const Seat<V>& seat,
                   const TileList<V>& tiles)
      : shared(shared),
        at(at),
        seat(seat),
        is_aligned(inputs.first.cache.is_aligned && (V::EXTRA_TOPK == 0 || inputs.extra.cache.is_aligned)),
        waiting(tiles) {}

  KW_DEVICE void start() {
#pragma unroll 1
    for (int stage = 0; stage < V::STAGES && waiting.any(); stage++) fill(stage);
  }

  // Once no thread reads the stage any more.
  KW_DEVICE void refill(uint32_t stage) {
    if (V::TILES <= V::TEAMS * V::STAGES || !waiting.any()) return;
    fence_before_bulk_copy();
    fill(stage);
  }

 private:
  static constexpr int KEYS = TILE_KEYS / ASKING_WARPS<V>, PITCH = 16 * V::STAGED_VECTORS;

  KW_DEVICE void fill(uint32_t stage) {
    const uint32_t key = KEYS * seat.slice % TILE_KEYS, local = waiting.take() * TILE_KEYS + key;
    const uint32_t bytes = has_other_format<V>(at.is_extra(local)) ? V::ExtraFormat::BYTES : V::Format::BYTES;
    const uint32_t to = shared_address(shared.teams[seat.team].packed[stage][key]);
    const uint32_t barrier = shared_address(&shared.arrived[seat.team][stage]);
    if (is_aligned)
      copy_in_bulk(to, shared.tokens + local, bytes, barrier);
    else
      copy_unaligned(to, shared.tokens + local, bytes, barrier);
  }

  static KW_DEVICE void copy_in_bulk(uint32_t to, const uint8_t* const* tokens, uint32_t bytes, uint32_t barrier) {
    if (is_elected()) {
      const uint8_t* from[KEYS];
#pragma unroll
      for (int i = 0; i < KEYS; i++) from[i] = tokens[i];
#pragma unroll
      for (int i = 0; i < KEYS; i++) copy_bulk(to + i * PITCH, from[i], bytes, barrier, l2_policy<V::EVICT_FIRST>());
      barrier_expect(barrier, KEYS * bytes);
    }
    __syncwarp();
  }

  static KW_DEVICE void copy_unaligned(uint32_t to, const uint8_t* const* tokens, uint32_t bytes, uint32_t barrier) {
#pragma unroll 1
    for (int i = 0; i < KEYS; i++) {
#pragma unroll 1
      for (uint32_t done = 8 * lane_number(); done < bytes; done += 8 * 32)
        copy_eight_async(to + i * PITCH + done, tokens[i] + done);
    }
    barrier_await_copies(barrier);
    __syncwarp();
    if (lane_number() == 0) barrier_arrive(barrier);
  }

  Shared<V>& shared;
  const Place<V>& at;
  const Seat<V>& seat;
  const bool is_aligned;
  TileList<V> waiting;  // not yet asked for
};

}  // namespace sliced
