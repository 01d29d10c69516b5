// Fills the ring. Eight lanes take a row, 128 bytes at a time; a masked key's row becomes zeros.
#pragma once
#include "../packed.cuh"
#include "relay.cuh"

namespace wgmma {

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

  KW_DEVICE void produce(Place<V> at, bool ends_run) {
    bool is_first = true;
#pragma unroll 1
    do {
      const uint64_t live = stage(at, is_first);
      produce_batch(at, live, {0, (int)at.number / V::UNITED, at.is_last_batch(), ends_run, (short)at.piece});
      is_first = false;
    } while (at.next_batch());
#pragma unroll 1
    for (int i = 0; V::RELAYS && i < 2 * at.piece; i++, ring.advance()) {
      open({});
      fetch_handed(shared, call, 1 + i / 2, i % 2, ring.at);
      barrier_arrive_after_copies(filled());
    }
  }

 private:
  static constexpr int PASS_ROWS = V::GATHER_THREADS / 8, PASSES = V::TILE_KEYS / PASS_ROWS;

  KW_DEVICE void produce_batch(const Place<V>& at, uint64_t live, const Label& last) {
    uint64_t to_fetch = live;
    if constexpr (V::IS_PACKED) {
      Turn<V::STAGES> ahead = packed;
#pragma unroll 1
      for (int i = 0; i < V::STAGES && (to_fetch || !V::BULK); i++, ahead.advance())
        fetch_packed(at, ahead.at, to_fetch);
      if constexpr (V::HAS_APART_BYTES) {
        copy_wait<V::BULK ? 0 : V::STAGES>();
        named_barrier_wait(PRODUCERS, V::GATHER_THREADS);
      }
    }
#pragma unroll 1
    for (uint64_t left = live; left; ring.advance()) {
      const int tile = take_tile<V>(left);
      const uint64_t valid = shared.named.valid_bits_of_tile(tile);
      const bool is_fetched = V::BULK && packed.is_full(shared.fetched);  // asked now, so that the two waits overlap
      open({valid, last.list, last.is_last && !left, last.ends_run, last.piece}, tile);
      if constexpr (V::IS_PACKED) {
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

  // Sends an item's queries on their way while its first indices arrive. Returns the tiles to work on.
  KW_DEVICE uint64_t stage(const Place<V>& at, bool with_queries) {
    constexpr int EACH = cdiv(32 * V::SLOT_WORDS, V::GATHER_THREADS), BATCH = EACH < 8 ? EACH : 8;
    const IndexReader<V> reader(call.inputs, at);
    auto indices = reader.template load<BATCH>(0);
    if constexpr (EACH > BATCH) reader.prefetch();
    if constexpr (V::UNITED > 1) for_each_owner_vector(at, [](int, const uint4* from) { prefetch_to_l1(from); });
#pragma unroll 1
    for (int part = 0; with_queries && part < Tile<V>::OF_QUERIES; part++, ring.advance()) gather_queries(at, part);

    named_barrier_wait(PRODUCERS, V::GATHER_THREADS);  // the last batch's slots are no longer read
#pragma unroll 1
    for (int from = 0;; indices = reader.template load<BATCH>(from)) {
      reader.template stage<true>(shared.named, indices, from);
      if ((from += BATCH * V::GATHER_THREADS) >= 32 * V::SLOT_WORDS) break;
    }
    if constexpr (V::UNITED > 1)
      for_each_owner_vector(at, [&](int i, const uint4* from) { shared.batch_owners[i] = load_global(from); });
    named_barrier_wait(PRODUCERS, V::GATHER_THREADS);
    const uint64_t live = shared.named.live_tiles();
    return live ? live : 1;
  }

  template <typename Use>
  KW_DEVICE void for_each_owner_vector(const Place<V>& at, Use use) const {
    const uint4* first = reinterpret_cast<const uint4*>(call.lists.owners + (at.stretch.slots - call.lists.slots));
#pragma unroll 1
    for (int i = threadIdx.x; 16 * i < min(at.stretch.entries, at.BATCH); i += V::GATHER_THREADS) use(i, first + i);
  }

  KW_DEVICE uint32_t filled() const { return shared_address(&shared.filled[ring.at]); }

  // Waits for the next stage, and labels it for this tile of the batch, or with none for queries.
  KW_DEVICE void open(const Label& label, int tile = -1) {
    ring.wait_until_free(shared.emptied);
    if (V::UNITED > 1 && tile >= 0) label_owners(tile);
    if (threadIdx.x != 0) return;
    shared.labels[ring.at] = label;
    barrier_arrive(filled());
  }

  // Puts together the owners of the keys whose logits one lane holds: two of every eight.
  KW_DEVICE void label_owners(int tile) {
    const uint16_t* pairs = reinterpret_cast<const uint16_t*>(shared.batch_owners) + tile * (V::TILE_KEYS / 2);
    uint16_t* by_lane = reinterpret_cast<uint16_t*>(shared.owners[ring.at]);
    if (threadIdx.x < V::TILE_KEYS / 2)
      by_lane[threadIdx.x % 4 * (V::TILE_KEYS / 8) + threadIdx.x / 4] = pairs[threadIdx.x];
    __syncwarp();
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
    open({});
#pragma unroll 1
    for (int row = threadIdx.x / 8; row < V::TILE_KEYS; row += PASS_ROWS) {
      const uint32_t wanted = at.first_head + part * V::TILE_KEYS + row;
      const uint32_t taken = min(wanted, (V::UNITED > 1 ? at.united_heads : V::HEADS) - 1);
      const Token token = V::UNITED > 1 ? Token(at.number + taken / V::HEADS, call.inputs.steps) : at.token;
      const int head = V::UNITED > 1 ? taken % V::HEADS : taken;
      copy_row<false>(row, call.inputs.queries.latent.of(token, head), call.inputs.queries.rope.of(token, head),
                      taken == wanted);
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

  // Asks for the next packed tile, if there is one.
  KW_DEVICE void fetch_packed(const Place<V>& at, int stage, uint64_t& tiles) const {
    if (tiles) {
      const int tile = take_tile<V>(tiles);
      const int* slots = shared.named.slots + tile * V::TILE_KEYS;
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

template <typename V, typename Work>
KW_DEVICE void produce(Shared<V>& shared, const Call<V>& call, Work work) {
  Producer<V> producer(shared, call);
#pragma unroll 1
  while (work.has_more()) {
    if constexpr (V::IS_PLANNED) {
      const Place<V> at = work.next();
      producer.produce(at, !work.has_more());
    } else {
      producer.produce(work.current(), false);
      work.advance();
    }
  }
  copy_commit();
  copy_wait<0>();
}

}  // namespace wgmma
