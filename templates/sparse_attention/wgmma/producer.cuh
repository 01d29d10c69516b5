// Fills the ring. Eight lanes take a row, 128 bytes at a time; a masked key's row becomes zeros.
#pragma once
#include "../packed.cuh"
#include "ring.cuh"

// Takes the first tile out of a set of them.
template <typename V>
KW_DEVICE int take_tile(uint64_t& tiles) {
  const int tile = lowest_tile<V>(tiles);
  tiles = V::TILES > 1 ? tiles & (tiles - 1) : 0;
  return tile;
}

template <typename V>
class Producer {
 public:
  KW_DEVICE Producer(Shared<V>& shared, const Call<V>& call) : shared(shared), call(call) {}

  KW_DEVICE void produce(const Place<V>& at) {
    const uint64_t live = stage(at);
    const bool goes_first = blockIdx.x % V::SHARERS == 0;

    uint64_t to_fetch = live;
    if constexpr (V::IS_PACKED) {
      if (!goes_first) take_tile<V>(to_fetch);
      Turn<V::STAGES> ahead = packed;
#pragma unroll 1
      for (int i = 0; i < V::STAGES && (to_fetch || !V::BULK); i++, ahead.advance())
        fetch_packed(at, ahead.at, to_fetch);
      if constexpr (V::HAS_APART_BYTES) {
        copy_wait<V::BULK ? 0 : V::STAGES>();
        named_barrier_wait(PRODUCERS, V::GATHER_THREADS);
      }
    }
    bool is_own = goes_first;
#pragma unroll 1
    for (uint64_t left = live; left; ring.advance(), is_own ^= V::SHARERS > 1) {
      const int tile = take_tile<V>(left);
      const uint64_t valid = shared.named.valid_bits_of_tile(tile);
      const bool is_fetched = V::BULK && packed.is_full(shared.fetched);  // asked now, so that the two waits overlap
      open({valid, !left, is_own}, is_own ? 0 : Tile<V>::BYTES);
      if (!is_own) {
        barrier_arrive(filled());
      } else if constexpr (V::IS_PACKED) {
        if constexpr (!V::BULK) copy_wait<V::STAGES - 1>(), __syncwarp();
        if (V::BULK && !is_fetched) packed.wait_until_full(shared.fetched);
        widen(at, tile, valid);
        fetch_packed(at, packed.at, to_fetch);
        packed.advance();
      } else {
        gather(tile);
      }
    }
  }

 private:
  static constexpr int PASS_ROWS = V::GATHER_THREADS / 8, PASSES = V::TILE_KEYS / PASS_ROWS;

  // Sends the queries on their way while the indices arrive. Returns the tiles to work on.
  KW_DEVICE uint64_t stage(const Place<V>& at) {
    constexpr int EACH = cdiv(32 * V::SLOT_WORDS, V::GATHER_THREADS), BATCH = EACH < 8 ? EACH : 8;
    const IndexReader<V> reader(call.inputs, at);
    auto indices = reader.template load<BATCH>(0);
    if constexpr (EACH > BATCH) reader.prefetch();
#pragma unroll 1
    for (int part = 0; part < Tile<V>::OF_QUERIES; part++, ring.advance()) gather_queries(at, part);

    named_barrier_wait(PRODUCERS, V::GATHER_THREADS);  // the last item's slots are no longer read
#pragma unroll 1
    for (int from = 0;; indices = reader.template load<BATCH>(from)) {
      reader.template stage<true>(shared.named, indices, from);
      if ((from += BATCH * V::GATHER_THREADS) >= 32 * V::SLOT_WORDS) break;
    }
    named_barrier_wait(PRODUCERS, V::GATHER_THREADS);
    const uint64_t live = shared.named.live_tiles();
    return live ? live : 1;
  }

  KW_DEVICE uint32_t filled() const { return shared_address(&shared.filled[ring.at]); }

  // Waits for the next stage and labels it. `forwarded_bytes` will come from the other sharer.
  KW_DEVICE void open(const Label& label, uint32_t forwarded_bytes) {
    ring.wait_until_free(shared.emptied);
    if (threadIdx.x != 0) return;
    shared.labels[ring.at] = label;
    V::SHARERS > 1 ? barrier_expect(filled(), forwarded_bytes) : barrier_arrive(filled());
  }

  template <bool IS_KEY>
  KW_DEVICE void copy_row(int row, const uint16_t* latent, const uint16_t* rope, bool wanted) const {
    const uint32_t to = shared_address(shared.tiles[ring.at]) + swizzled_offset(row, threadIdx.x % 8);
    latent = opaque(latent + threadIdx.x % 8 * 8), rope += threadIdx.x % 8 * 8;
#pragma unroll
    for (int panel = 0; panel < V::PANELS; panel++)
      copy_async_or_zero(to + panel * Tile<V>::PANEL_BYTES, panel < VECTORS / 8 ? latent + 64 * panel : rope, wanted,
                         l2_policy<IS_KEY ? V::EVICT_FIRST : V::SPLITS == 1>());
  }

  KW_DEVICE void gather_queries(const Place<V>& at, int part) {
    open({}, 0);
#pragma unroll 1
    for (int row = threadIdx.x / 8; row < V::TILE_KEYS; row += PASS_ROWS) {
      const int wanted = at.first_head + part * V::TILE_KEYS + row, head = min(wanted, V::HEADS - 1);
      copy_row<false>(row, call.inputs.queries.latent.of(at.token, head), call.inputs.queries.rope.of(at.token, head),
                      head == wanted);
    }
    barrier_arrive_after_copies(filled());
  }

  KW_DEVICE void gather(int tile) const {
    const Cache& cache = call.inputs.first.cache;
#pragma unroll 2
    for (int pass = 0; pass < PASSES; pass++) {
      const int key = pass * PASS_ROWS + threadIdx.x / 8, slot = shared.named.slots[tile * V::TILE_KEYS + key];
      copy_row<true>(key, cache.latent_of(max(slot, 0)), cache.rope_of(max(slot, 0)), slot >= 0);
    }
    barrier_arrive_after_copies(filled());
  }

  KW_DEVICE uint4* packed_key(int stage, int key) const {
    return shared.packed + (stage * V::TILE_KEYS + key) * V::STAGED_VECTORS;
  }

  // Asks for this block's next packed tile, if it has one.
  KW_DEVICE void fetch_packed(const Place<V>& at, int stage, uint64_t& tiles) const {
    if (tiles) {
      const int tile = take_tile<V>(tiles);
      const int* slots = shared.named.slots + tile * V::TILE_KEYS;
      if (V::SHARERS > 1) take_tile<V>(tiles);
      if constexpr (V::BULK)
        fetch_packed_tile(
            packed_key(stage, 0), call.inputs, at, tile, [&](int key) { return slots[key]; },
            shared_address(&shared.fetched[stage]));
      else
        fetch_vectors(at, stage, tile, slots);
    }
    if (!V::BULK) copy_commit();  // an empty group keeps the count that the wait relies on
  }

  KW_DEVICE void fetch_vectors(const Place<V>& at, int stage, int tile, const int* slots) const {
    const int first = V::WARP_KEYS * warp_number();
    const bool is_extra = at.is_extra(tile * V::TILE_KEYS + first);
#pragma unroll 2
    for (int done = 0; done < V::WARP_KEYS; done += 4) {
      const int key = first + done + lane_number() / 8, slot = slots[key];
      if (slot >= 0)
        fetch_packed_key<V, false>(packed_key(stage, key), call.inputs, is_extra, slot, true,
                                   l2_policy<V::EVICT_FIRST>());
    }
  }

  // A warp widens the keys that it asked for, and so may ask for the next without waiting for the others.
  KW_DEVICE void widen(const Place<V>& at, int tile, uint64_t valid) const {
#pragma unroll 1
    for (int done = 0; done < V::WARP_KEYS; done += 8) {
      const uint32_t key = V::WARP_KEYS * warp_number() + done + threadIdx.x % 8;
      const uint4* staged = (uint32_t)valid >> key & 1 ? packed_key(packed.at, key) : shared.zeros;
      const WideRow<true, Tile<V>::PANEL_BYTES> row = {shared_address(shared.tiles[ring.at]) + swizzled_offset(key, 0)};
      widen_key<V, 1>(staged, shared.named.apart + tile * V::TILE_KEYS + key,
                      at.is_extra(tile * V::TILE_KEYS + V::WARP_KEYS * warp_number()), row);
    }
    barrier_arrive(filled());
    __syncwarp();

    // The stage is refilled for a later tile, or for the next item, which a block that merges in its cluster never has.
    // Fencing here, and not at each fetch, keeps that item's first fetches prompt.
    if constexpr (V::BULK && (V::TILES > V::STAGES || V::MERGE != Merge::cluster)) fence_before_bulk_copy();
  }

  Shared<V>& shared;
  const Call<V>& call;
  Turn<V::RING> ring;
  Turn<V::STAGES> packed;
};

template <typename V>
KW_DEVICE void produce(Shared<V>& shared, const Call<V>& call) {
  Producer<V> producer(shared, call);
  for_each_item(call, [&](const Place<V>& at) { producer.produce(at); });
  copy_commit(), copy_wait<0>();
}

// The other sharer's stage is free, or this block could not have filled its own.
template <typename V>
KW_DEVICE void forward(Shared<V>& shared, const Call<V>& call) {
  const uint32_t other = blockIdx.x % 2 ^ 1;
  Turn<V::RING> ring;
  for_each_item(call, [&](const Place<V>&) {
    for (bool is_last = false; !is_last; ring.advance()) {
      ring.wait_until_full(shared.filled);
      const Label label = shared.labels[ring.at];
      const uint32_t tile = shared_address(shared.tiles[ring.at]), filled = shared_address(&shared.filled[ring.at]);
      if (label.is_forwarded && lane_number() == 0) {
        publish_operand();
        copy_bulk_across(in_cluster_block(tile, other), tile, Tile<V>::BYTES, in_cluster_block(filled, other));
      }
      release(shared, ring.at);
      is_last = label.is_last;
    }
  });
}
