// Merges a list that was cut, with no further kernel.
//
// A run's first item is the only one that can continue a list, and its result is handed on through global memory. The
// block that began the list does so with its last item, by when that result is usually long there. Its producers fetch
// each later piece into two stages of the ring, one for each side of the columns, and its accumulators add it to their
// sums.
#pragma once
#include "../merge.cuh"
#include "common/flags.cuh"
#include "ring.cuh"

namespace wgmma {

using Sums = float4[2][16];

// One side of a piece, as the accumulators hold it. scripts/kernels/common/attention_planned.lua has its size.
struct HandedSide {
  static constexpr int EACH = 2 * VECTORS / 8;  // a thread's vectors

  uint4 values[EACH][128];
  TwoSummaries summaries[32];
};

template <typename V>
KW_DEVICE HandedSide& handed_side(const Call<V>& call, uint32_t block, int side) {
  return reinterpret_cast<HandedSide*>(call.partials.values)[2 * block + side];
}

template <typename V>
KW_DEVICE void hand_on(const Shared<V>& shared, const Sums& sums, const Call<V>& call, int side, float2 scales) {
  HandedSide& to = handed_side(call, blockIdx.x, side);
  uint4* first = opaque(&to.values[0][threadIdx.x % 128]);
#pragma unroll
  for (int i = 0; i < HandedSide::EACH; i++)
    store_global(first + 128 * i, normalised<V>(sums[i / 8] + i / 2 % 4 * 4, i % 2, i % 2 ? scales.y : scales.x));
  if (threadIdx.x % 4 == 0) to.summaries[threadIdx.x % 128 / 4] = shared.own_summaries[0][threadIdx.x % 128 / 4];
  __syncwarp();
  if (lane_number() == 0) release_count(call.lists.handed + blockIdx.x);
}

// The producers start copying one side of the list's later piece number `piece`, from 1 on, to a free stage.
template <typename V>
KW_DEVICE void fetch_handed(Shared<V>& shared, const Call<V>& call, int piece, int side, uint32_t stage) {
  const uint32_t block = blockIdx.x - piece * V::HEAD_GROUPS;
  const HandedSide& from = handed_side(call, block, side);
  while (side == 0 && acquire_count(call.lists.handed + block) < ACCUMULATOR_WARPS) {
  }
#pragma unroll 4
  for (int i = threadIdx.x; i < 128 * HandedSide::EACH; i += V::GATHER_THREADS)
    copy_async(shared_address(shared.tiles[stage]) + 16 * i, reinterpret_cast<const uint4*>(from.values) + i);
  if (threadIdx.x < 32)
    copy_async(shared_address(&shared.handed_summaries[stage][threadIdx.x]), &from.summaries[threadIdx.x]);
}

// Adds one head's share of a piece to sums that are yet to be multiplied by `scale`.
template <typename V>
KW_DEVICE void add_handed(Sums& sums, int half, float scale, Summary& keys, const uint4* values,
                          const Summary& theirs) {
  const float top = fmaxf(keys.log, theirs.log), own = merge_weight(keys.log, top),
              other = merge_weight(theirs.log, top);
  const float total = own + other, share = total == 0 ? 0 : __fdividef(1, total);
  const float own_scale = scale * (own * share), their_scale = other * share;
  keys = {top + __log2f(total), fmaxf(keys.largest, theirs.largest)};
#pragma unroll
  for (int i = 0; i < HandedSide::EACH / 2; i++) {
    const uint4 sent = values[128 * (2 * i + half)];
    const uint32_t pairs[4] = {sent.x, sent.y, sent.z, sent.w};
#pragma unroll
    for (int j = 0; j < 4; j++) {
      float4& sum = sums[i / 4][i % 4 * 4 + j];
      float &left = half ? sum.z : sum.x, &right = half ? sum.w : sum.y;
      const float2 pair = V::Element::unpack(pairs[j]);
      left = left * own_scale + pair.x * their_scale;
      right = right * own_scale + pair.y * their_scale;
    }
  }
}

// Adds all later pieces, and writes the rows' summaries. Returns what the sums must then be multiplied by.
template <typename V>
KW_DEVICE float2 take_in(Shared<V>& shared, Sums& sums, const Call<V>& call, const Place<V>& at, int side,
                         float2 scales, Turn<V::RING> ring) {
  const int quad = threadIdx.x % 128 / 4;
  TwoSummaries keys = shared.own_summaries[1][quad];
  if (side == 1) ring.advance();
#pragma unroll 1
  for (int left = at.piece; left > 0; left--) {
    ring.wait_until_full(shared.filled);
    const uint4* values = shared.tiles[ring.at][0] + threadIdx.x % 128;
    add_handed<V>(sums, 0, scales.x, keys.of[0], values, shared.handed_summaries[ring.at][quad].of[0]);
    if (V::HALVES > 1)
      add_handed<V>(sums, 1, scales.y, keys.of[1], values, shared.handed_summaries[ring.at][quad].of[1]);
    scales = {1, 1};
    release<2>(shared, ring.at);
    ring.advance();
    ring.advance();
  }
  const int half = threadIdx.x % 4;
  if (side == 0 && half < V::HALVES && at.has(at.head(half)))
    call.output.write_summary(at.row(at.head(half)), half ? keys.of[1] : keys.of[0]);
  return {call.output.keys_share(at.head(0), keys.of[0].log), call.output.keys_share(at.head(1), keys.of[1].log)};
}

}  // namespace wgmma
