// Fills the ring. Eight lanes take a row, 128 bytes at a time; a masked key's row becomes zeros.
#pragma once

constexpr int PASS_ROWS = GATHER_THREADS / 8, PASSES = TILE_KEYS / PASS_ROWS;

// Takes the first tile out of a set of them.
KW_DEVICE int take_tile(uint64_t& tiles) {
  const int tile = lowest_bit(tiles);
  tiles = TILES > 1 ? tiles & (tiles - 1) : 0;
  return tile;
}

class Producer {
 public:
  KW_DEVICE Producer(Shared& shared, const Call& call) : shared(shared), call(call) {}

  KW_DEVICE void produce(const Place& at) {
    const uint64_t live = stage(at);
    const bool goes_first = blockIdx.x % SHARERS == 0;

    uint64_t to_fetch = live;
    if constexpr (FP8) {
      if (!goes_first) take_tile(to_fetch);
#pragma unroll 1
      for (Turn<STAGES> ahead = packed; fetch_packed(ahead.at, to_fetch);)
        if (ahead.advance(), ahead.at == packed.at) break;
    }
    bool is_own = goes_first;
#pragma unroll 1
    for (uint64_t left = live; left; ring.advance(), is_own ^= SHARERS > 1) {
      const int tile = take_tile(left);
      const uint64_t valid = shared.named.valid_bits_of_tile(tile);
      const bool is_fetched = FP8 && packed.is_full(shared.fetched);  // asked now, so that the two waits overlap
      open({valid, !left, is_own}, is_own ? 0 : STAGE_BYTES);
      if (!is_own) {
        barrier_arrive(filled());
      } else if constexpr (FP8) {
        if (!is_fetched) packed.wait_until_full(shared.fetched);
        widen(valid);
        fetch_packed(packed.at, to_fetch);
        packed.advance();
      } else {
        gather(tile);
      }
    }
  }

 private:
  // Sends the queries on their way while the indices arrive. Returns the tiles to work on.
  KW_DEVICE uint64_t stage(const Place& at) {
    constexpr int EACH = cdiv(32 * SLOT_WORDS, GATHER_THREADS), BATCH = EACH < 8 ? EACH : 8;
    const int* first = first_index(call.indices + at.token * call.indices_token, at);
    auto indices = load_indices<BATCH>(first, call.lengths, at, 0);
    if constexpr (EACH > BATCH) prefetch_indices(first, at);
#pragma unroll 1
    for (int part = 0; part < QUERY_TILES; part++, ring.advance()) gather_queries(at, part);

    named_barrier_wait(PRODUCERS, GATHER_THREADS);  // the last item's slots are no longer read
#pragma unroll 1
    for (int from = 0;; indices = load_indices<BATCH>(first, call.lengths, at, from)) {
      stage_slots<true>(shared.named, call.cache, indices, at, from);
      if ((from += BATCH * GATHER_THREADS) >= 32 * SLOT_WORDS) break;
    }
    named_barrier_wait(PRODUCERS, GATHER_THREADS);
    const uint64_t live = shared.named.live_tiles();
    return live ? live : 1;
  }

  // Those that there are no registers for yet: a thread for each chunk.
  static KW_DEVICE void prefetch_indices(const int* first, const Place& at) {
#pragma unroll
    for (int chunk = threadIdx.x, i = 0; i < cdiv(SPLIT_CHUNKS, GATHER_THREADS); i++, chunk += GATHER_THREADS) {
      const int position = position_in_row(16 * chunk, at.split);
      if (chunk < SPLIT_CHUNKS && position < TOPK)
        prefetch_to_l1(first + position - position_in_row(threadIdx.x, at.split));
    }
  }

  KW_DEVICE uint32_t filled() const { return shared_address(&shared.filled[ring.at]); }

  // Waits for the next stage and labels it. `forwarded_bytes` will come from the other sharer.
  KW_DEVICE void open(const Label& label, uint32_t forwarded_bytes) {
    ring.wait_until_free(shared.emptied);
    if (threadIdx.x != 0) return;
    shared.labels[ring.at] = label;
    SHARERS > 1 ? barrier_expect(filled(), forwarded_bytes) : barrier_arrive(filled());
  }

  template <bool IS_KEY>
  KW_DEVICE void copy_row(int row, const uint16_t* latent, const uint16_t* rope, bool wanted) const {
    const uint32_t to = shared_address(shared.tiles[ring.at]) + swizzled_offset(row, threadIdx.x % 8);
    latent = opaque(latent + threadIdx.x % 8 * 8), rope += threadIdx.x % 8 * 8;
#pragma unroll
    for (int panel = 0; panel < PANELS; panel++)
      copy_async_or_zero(to + panel * PANEL_BYTES, panel < VECTORS / 8 ? latent + 64 * panel : rope, wanted,
                         l2_policy<IS_KEY ? EVICT_FIRST : SPLITS == 1>());
  }

  KW_DEVICE void gather_queries(const Place& at, int part) {
    open({}, 0);
#pragma unroll 1
    for (int row = threadIdx.x / 8; row < TILE_KEYS; row += PASS_ROWS) {
      const int wanted = at.first_head + part * TILE_KEYS + row, head = min(wanted, HEADS - 1);
      copy_row<false>(row, call.queries.latent_of(at.token, head), call.queries.rope_of(at.token, head),
                      head == wanted);
    }
    barrier_arrive_after_copies(filled());
  }

  KW_DEVICE void gather(int tile) const {
#pragma unroll 2
    for (int pass = 0; pass < PASSES; pass++) {
      const int key = pass * PASS_ROWS + threadIdx.x / 8, slot = shared.named.slots[tile * TILE_KEYS + key];
      copy_row<true>(key, call.cache.latent_of(max(slot, 0)), call.cache.rope_of(max(slot, 0)), slot >= 0);
    }
    barrier_arrive_after_copies(filled());
  }

  KW_DEVICE uint4* packed_key(int stage, int key) const {
    return shared.packed + (stage * TILE_KEYS + key) * PACKED_VECTORS;
  }

  // Asks for this block's next FP8 tile, if it has one.
  KW_DEVICE bool fetch_packed(int stage, uint64_t& tiles) const {
    if (!tiles) return false;
    const int* slots = shared.named.slots + take_tile(tiles) * TILE_KEYS;
    if (SHARERS > 1) take_tile(tiles);
    copy_packed_in_bulk(
        packed_key(stage, 0), call.cache, [&](int key) { return slots[key]; }, shared_address(&shared.fetched[stage]));
    return true;
  }

  // A warp widens the keys that it asked for, and so may ask for the next without waiting for the others.
  KW_DEVICE void widen(uint64_t valid) const {
#pragma unroll 1
    for (int done = 0; done < WARP_KEYS; done += 8) {
      const uint32_t key = WARP_KEYS * warp_number() + done + threadIdx.x % 8;
      widen_key<1, true, PANEL_BYTES>((uint32_t)valid >> key & 1 ? packed_key(packed.at, key) : shared.zeros,
                                      shared_address(shared.tiles[ring.at]) + swizzled_offset(key, 0));
    }
    barrier_arrive(filled());
    __syncwarp();

    // The stage is refilled for a later tile, or for the next item, which a block that merges in its cluster never has.
    // Fencing here, and not at each fetch, keeps that item's first fetches prompt.
    if constexpr (TILES > STAGES || MERGE != Merge::cluster) fence_before_bulk_copy();
  }

  Shared& shared;
  const Call& call;
  Turn<RING> ring;
  Turn<STAGES> packed;
};

KW_DEVICE void produce(Shared& shared, const Call& call) {
  Producer producer(shared, call);
  for_each_item(call, [&](const Place& at) { producer.produce(at); });
  copy_commit(), copy_wait<0>();
}

// The other sharer's stage is free, or this block could not have filled its own.
KW_DEVICE void forward(Shared& shared, const Call& call) {
  const uint32_t other = blockIdx.x % 2 ^ 1;
  Turn<RING> ring;
  for_each_item(call, [&](const Place&) {
    for (bool is_last = false; !is_last; ring.advance()) {
      ring.wait_until_full(shared.filled);
      const Label label = shared.labels[ring.at];
      const uint32_t tile = shared_address(shared.tiles[ring.at]), filled = shared_address(&shared.filled[ring.at]);
      if (label.is_forwarded && lane_number() == 0) {
        publish_operand();
        copy_bulk_across(in_cluster_block(tile, other), tile, STAGE_BYTES, in_cluster_block(filled, other));
      }
      release(shared, ring.at);
      is_last = label.is_last;
    }
  });
}
