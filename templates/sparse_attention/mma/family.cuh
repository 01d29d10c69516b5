// The family on mma.m16n8k16, for any GPU from sm_80 on. It starts quickest, and suits up to 16 heads.
//
//   block   one split of one token's row, or a run of items, for up to 16 heads, which are the rows of every multiply
//   warp    scoring: half of the columns of some of a tile's keys.  accumulating: some columns of all its keys
//   lane    4g + t holds heads g and g + 8
#pragma once
#include "finish.cuh"
#include "gather.cuh"

namespace mma {

// The stage that the next tile comes to, and whether the stages have gone round an odd number of times.
struct NextStage {
  int stage = 0, parity = 0;
};

// Returns whether the split or batch had any valid key.
template <typename V>
KW_DEVICE bool attend_to_tiles(Shared<V>& shared, const Inputs& inputs, const Place<V>& at, const QueryCopy<V>& queries,
                               const IndexReader<V>& reader, Running<V>& running, NextStage& next) {
  // A packed stage is free once it is widened, but asking then delays the scores, which pays only for a lone stage.
  constexpr bool REFILLS_EARLY = V::IS_PACKED && V::STAGES == 1;
  constexpr bool SKIPS = V::MASK == Mask::skip && V::TILES > 1, NEEDS_BITS = SKIPS || V::MASK == Mask::clamp;
  const float scale = inputs.scale();

  const auto indices = reader.template load<cdiv(32 * V::SLOT_WORDS, V::THREADS)>(0);
  if (V::QUERIES_FIRST) queries.start(shared);
  const bool any = reader.template stage<NEEDS_BITS>(shared.named, indices, 0);
  if (SKIPS) __syncthreads();
  const uint64_t live = SKIPS ? shared.named.live_tiles() : __syncthreads_or(any) ? ~0ull >> (64 - V::TILES) : 0;
  if (!live) return copy_wait<0>(), false;
  if (!V::QUERIES_FIRST) queries.start(shared);

  Gather<V> gather(shared, inputs, at, live);
#pragma unroll
  for (int i = 0; i < V::STAGES; i++) gather.refill((next.stage + i) % V::STAGES, true);
  gather.wait_for_queries();
  const QueryFragments<V> q(shared);

  auto& [stage, parity] = next;
  int buffer = 0;
#pragma unroll 1
  for (uint64_t left = live; left; left = V::TILES > 1 ? left & (left - 1) : 0) {
    const int* slots = shared.named.slots + lowest_tile<V>(left) * V::TILE_KEYS;
    gather.wait(stage, parity);
    if constexpr (V::IS_PACKED) gather.widen(stage, lowest_tile<V>(left));
    if (REFILLS_EARLY) gather.refill(stage, false);
    score(shared, V::IS_PACKED ? 0 : stage, slots, q, scale, shared.scores[buffer]);
    const ValueFragments<V> values(shared, V::IS_PACKED ? 0 : stage, slots);
    __syncthreads();
    if (!REFILLS_EARLY) gather.refill(stage, false);
    running.accumulate(running.soften(shared.scores[buffer]), values);
    buffer = (buffer + 1) % V::SCORE_BUFFERS;
    if (++stage == V::STAGES) stage = 0, parity ^= 1;
  }
  return true;
}

template <typename V>
KW_DEVICE void attend_to_run(Shared<V>& shared, const Call<V>& call) {
  prepare_shared(shared);
  begin_after_previous_kernel<V>();
  NextStage next;
#pragma unroll 1
  for (Run<V> run(call, shared.scratch); run.has_more();) {
    Place<V> at = run.next();
    const QueryCopy<V> queries(call.inputs.queries, at);
    call.output.prefetch_sink(at.first_head + lane_number() % 16);
    Running<V> running;
#pragma unroll 1
    do {
      attend_to_tiles(shared, call.inputs, at, queries, IndexReader<V>(call.inputs, at), running, next);
      __syncthreads();
    } while (at.next_batch());
    at.is_whole() ? write_whole(running, at, call.output) : write_split(running, true, at, call.partials);
  }
  if (V::OVERLAP == Overlap::late) let_next_kernel_start();
}

template <typename V>
KW_DEVICE void attend_to_split(Shared<V>& shared, const Call<V>& call) {
  const Place<V> at(blockIdx.x, call.inputs.steps);
  const QueryCopy<V> queries(call.inputs.queries, at);
  const IndexReader<V> reader(call.inputs, at);

  prepare_shared(shared);
  begin_after_previous_kernel<V>();
  if (V::MERGE != Merge::kernel) call.output.prefetch_sink(at.first_head + lane_number() % 16);
  Running<V> running;
  NextStage next;
  const bool has_keys = attend_to_tiles(shared, call.inputs, at, queries, reader, running, next);
  if (V::OVERLAP == Overlap::late) let_next_kernel_start();

  if constexpr (V::MERGE == Merge::none) write_whole(running, at, call.output);
  if constexpr (V::MERGE == Merge::kernel) write_split(running, has_keys, at, call.partials);
  if constexpr (V::MERGE == Merge::cluster) merge_in_cluster(shared, running, at, call.output);
}

template <typename V>
KW_DEVICE void attend(const Call<V>& call) {
  if constexpr (V::IS_PLANNED)
    attend_to_run(dynamic_shared<Shared<V>>(), call);
  else
    attend_to_split(dynamic_shared<Shared<V>>(), call);
}

}  // namespace mma
