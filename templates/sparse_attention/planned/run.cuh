// A block's equal share of the lists.
//
// Lengths are in tiles. Beginning an item costs about as much as ITEM_COST tiles, so each list counts as that much
// longer, at its front. An end of a run that falls there cuts nothing.
#pragma once
#include "../launch.cuh"

struct RunScratch {
  uint32_t warp_lengths[16];
  int list, offset;  // where the run starts
};

template <typename V>
class Run {
 public:
  // The whole block finds it.
  KW_DEVICE Run(const Call<V>& call, RunScratch& scratch) : call(call) {
    static_assert(V::THREADS <= 32 * 16);
    const int each = cdiv(lists(), V::THREADS), first = threadIdx.x * each, end = min(first + each, lists());
    uint32_t own = 0;
#pragma unroll 4
    for (int i = first; i < end; i++) own += length_of(i);
    const uint32_t in_warp = warp_running_total(own);
    if (lane_number() == 31) scratch.warp_lengths[warp_number()] = in_warp;
    __syncthreads();

    const uint32_t warp_length = lane_number() < V::THREADS / 32 ? scratch.warp_lengths[lane_number()] : 0;
    const uint32_t total = warp_total(warp_length);
    const uint32_t before = warp_total(lane_number() < warp_number() ? warp_length : 0) + in_warp - own;
    length = max((total + V::RUNS - 1) / V::RUNS, LEAST_LENGTH);
    const uint32_t start = number() * length;
    if (start - before < own) find_start(scratch, first, start - before);
    __syncthreads();

    left = start < total ? min(total - start, (uint32_t)length) : 0;
    list = scratch.list;
    offset = start < total ? scratch.offset : 0;
    if (!has_more()) record({});
  }

  KW_DEVICE bool has_more() const { return offset + left > ITEM_COST; }

  KW_DEVICE Place<V> next() {
    ListSize size = size_of(list);
    while (V::MAY_PART && size.tiles() == 0) size = size_of(++list);
    const int from = max(offset - ITEM_COST, 0), to = min(offset + left - ITEM_COST, size.tiles());
    const bool begins = from == 0, ends = to == size.tiles();

    const int later_pieces = begins && !ends ? cdiv(size.tiles() - to, length) : 0;
    const int piece = V::RELAYS ? later_pieces : piece_number(number(), begins);

    Place<V> at({list, begins && ends ? Piece::WHOLE : piece}, call.tokens, call.inputs.steps);
    at.stretch = {call.lists.slots + ((int64_t)list * V::LIST_TILES + from) * V::TILE_KEYS, (to - from) * V::TILE_KEYS,
                  (size.first_tiles() - from) * V::TILE_KEYS};
    left -= ITEM_COST + to - offset;
    offset = 0;
    if (!has_more()) record({list, later_pieces ? 1 + later_pieces : 0});
    list++;
    return at;
  }

 private:
  static constexpr int ITEM_COST = 2;
  static constexpr uint32_t LEAST_LENGTH = 6;  // shorter runs would cost more to merge than they save

  // A block that takes pieces in then waits only for blocks that were started before it.
  static KW_DEVICE int number() {
    return V::RELAYS ? V::RUNS - 1 - blockIdx.x / V::HEAD_GROUPS : blockIdx.x / V::HEAD_GROUPS;
  }
  KW_DEVICE int lists() const { return cdiv(call.tokens, V::UNITED); }
  KW_DEVICE ListSize size_of(int i) const { return {(uint32_t)load_global((const int*)(call.lists.sizes + i))}; }
  KW_DEVICE int length_of(int i) const {
    const int tiles = size_of(i).tiles();
    return V::MAY_PART && tiles == 0 ? 0 : ITEM_COST + tiles;
  }

  KW_DEVICE void find_start(RunScratch& scratch, int i, int distance) const {
    for (int whole; distance >= (whole = length_of(i)); i++) distance -= whole;
    scratch.list = i;
    scratch.offset = distance;
  }

  KW_DEVICE void record(const Cut& cut) const {
    if (!V::RELAYS && threadIdx.x == 0 && blockIdx.x % V::HEAD_GROUPS == 0) call.lists.cuts[number()] = cut;
  }

  const Call<V>& call;
  int list, offset;
  int left, length;
};
