// The family for packed caches and few heads, on sm_90a. It widens keys in registers, and so reads each from shared
// memory only once.
//
//   block      one split of one token's row, for up to 16 heads
//   team       four warps with their own stages and softmax. Two teams take tiles in turn
//   warp       a slice of 128 columns of the tile's keys, for both multiplies
//   lane       4g + t widens a quarter of that slice of two keys, and holds heads 2t and 2t + 1 of every 8
//   producers  a last warpgroup that only asks for the teams' keys. Without it, each team asks for its own
#pragma once
#include "common/wgmma.cuh"
#include "finish.cuh"
#include "gather.cuh"

namespace sliced {

// A tile's one barrier. After it the tile's dot products are posted, and its stage is free.
template <typename V>
KW_DEVICE void meet(const Seat<V>& seat) {
  named_barrier_wait(FIRST_TEAM + seat.team, V::THREADS / V::TEAMS);
}

template <typename V>
KW_DEVICE void produce(const Seat<V>& seat, TileList<V> tiles, Gather<V>& gather) {
#pragma unroll 1
  for (uint32_t stage = 0; tiles.any(); stage = (stage + 1) % V::STAGES) {
    tiles.take();
    meet(seat);
    gather.refill(stage);
  }
}

template <typename V>
KW_DEVICE void attend_to_tiles(Shared<V>& shared, const Place<V>& at, const Seat<V>& seat, TileList<V> tiles,
                               Gather<V>& gather, float scale, Running<V>& running) {
  const QueryFragments<V> q(shared, seat);
  DotBoard<V> board(shared, seat);
#pragma unroll 1
  for (uint32_t stage = 0, parity = 0; tiles.any();) {
    const uint32_t tile = tiles.take(), valid = V::MASK == Mask::none ? ALL_VALID : valid_bits(shared.named, tile);
    barrier_wait(shared_address(&shared.arrived[seat.team][stage]), parity);
    const KeyFragments<V> keys(shared, at, seat, stage, tile);
    const Dots<V> own = keys.score(q);
    board.post(own);
    meet(seat);
    if (!V::HAS_PRODUCERS) gather.refill(stage);
    const Numerators<V> weights = running.soften(board.add_others(own), scale, valid, seat);
    running.accumulate(weights, ValueFragments(keys));
    if (++stage == V::STAGES) {
      stage = 0;
      parity ^= 1;
    }
  }
}

template <typename V>
KW_DEVICE void attend(const Call<V>& call) {
  Shared<V>& shared = dynamic_shared<Shared<V>>();
  const Place<V> at(blockIdx.x, call.inputs.steps);
  const Seat<V> seat;
  const IndexReader<V> reader(call.inputs, at);

  prepare_shared(shared);
  begin_after_previous_kernel<V>();
  const auto indices = reader.template load<cdiv(32 * V::SLOT_WORDS, V::THREADS)>(0);
  copy_queries(shared, call.inputs.queries, at);
  if (V::MERGE == Merge::none && threadIdx.x == 0) call.output.prefetch_sink(at.first_head);
  const bool any = reader.template stage<true>(shared.named, indices, 0);
  find_tokens(shared, call.inputs, at);
  const bool has_keys = __syncthreads_or(any);

  const TileList<V> tiles(shared.named, seat.team);
  Gather<V> gather(shared, call.inputs, at, seat, tiles);
  if (!V::HAS_PRODUCERS || seat.is_producer) gather.start();
  copy_wait<0>();  // for the queries, and the bytes that lie apart
  __syncthreads();
  if constexpr (V::HAS_PRODUCERS) {
    if (seat.is_producer) {
      shrink_registers<V::PRODUCER_REGISTERS>();
      return produce(seat, tiles, gather);
    }
    grow_registers<V::TEAM_REGISTERS>();
  }

  Running<V> running;
  attend_to_tiles(shared, at, seat, tiles, gather, call.inputs.scale(), running);
  if (V::OVERLAP == Overlap::late) let_next_kernel_start();

  Result<V> result(shared, running, at, seat, V::MERGE == Merge::none ? &call.output : nullptr);
  if constexpr (V::MERGE == Merge::none) result.write_whole(call.output);
  if constexpr (V::MERGE == Merge::kernel) result.write_split(call.partials, has_keys);
  if constexpr (V::MERGE == Merge::cluster) result.merge_in_cluster(shared, call.output);
}

}  // namespace sliced
