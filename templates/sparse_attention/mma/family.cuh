// The family on mma.m16n8k16, for any GPU from sm_80 on. It starts quickest, and suits up to 16 heads.
//
//   block   one split of one token's row, for up to 16 heads, which are the rows of every multiply
//   warp    scoring: half of the columns of some of a tile's keys.  accumulating: some columns of all its keys
//   lane    4g + t holds heads g and g + 8
#pragma once
#include "tiles.cuh"
#include "gather.cuh"
#include "multiply.cuh"
#include "finish.cuh"

// An FP8 stage is free once it is widened, but asking then delays the scores, which is worth it only for a lone stage.
constexpr bool REFILLS_EARLY = FP8 && STAGES == 1;

// Returns whether the split had any valid key.
KW_DEVICE bool attend_to_tiles(Shared& shared, const Place& at, const QueryCopy& queries, const Cache& cache,
                               const int* row, const int* lengths, float scale, Running& running) {
  const auto indices = load_indices<cdiv(32 * SLOT_WORDS, THREADS)>(row, lengths, at, 0);
  if (QUERIES_FIRST) queries.start(shared);
  constexpr bool SKIPS = MASK == Mask::skip && TILES > 1;
  const bool any = stage_slots < SKIPS || MASK == Mask::clamp > (shared.named, cache, indices, at, 0);
  if (SKIPS) __syncthreads();
  const uint64_t live = SKIPS ? shared.named.live_tiles() : __syncthreads_or(any) ? ~0ull >> (64 - TILES) : 0;
  if (!live) return copy_wait<0>(), false;
  if (!QUERIES_FIRST) queries.start(shared);

  Gather gather(shared, cache, live);
#pragma unroll
  for (int stage = 0; stage < STAGES; stage++) gather.refill(stage, true);
  gather.wait_for_queries();
  const QueryFragments q(shared);

  int stage = 0, parity = 0, buffer = 0;
#pragma unroll 1
  for (uint64_t left = live; left; left = TILES > 1 ? left & (left - 1) : 0) {
    const int* slots = shared.named.slots + lowest_bit(left) * TILE_KEYS;
    gather.wait(stage, parity);
    if (FP8) gather.widen(stage);
    if (REFILLS_EARLY) gather.refill(stage, false);
    score(shared, FP8 ? 0 : stage, slots, q, scale, shared.scores[buffer]);
    const ValueFragments values(shared, FP8 ? 0 : stage, slots);
    __syncthreads();
    if (!REFILLS_EARLY) gather.refill(stage, false);
    running.accumulate(running.soften(shared.scores[buffer]), values);
    buffer = (buffer + 1) % SCORE_BUFFERS;
    if (++stage == STAGES) stage = 0, parity ^= 1;
  }
  return true;
}

KW_DEVICE void attend(const Call& call) {
  Shared& shared = dynamic_shared<Shared>();
  const Place at(blockIdx.x);
  const QueryCopy queries(call.queries, at);
  const int* row = first_index(call.indices + at.token * call.indices_token, at);

  prepare_shared(shared);
  begin_after_previous_kernel();
  Running running(call.sink, at);
  const bool has_keys = attend_to_tiles(shared, at, queries, call.cache, row, call.lengths, call.scale(), running);
  if (OVERLAP == Overlap::late) let_next_kernel_start();

  const bool has_weight = has_keys || (HAS_SINK && at.split == 0);
  if constexpr (MERGE == Merge::none) write_whole(running, at, call.output);
  if constexpr (MERGE == Merge::kernel) write_split(running, has_weight, at, call.partials);
  if constexpr (MERGE == Merge::cluster) merge_in_cluster(shared, running, at, call.output);
}
