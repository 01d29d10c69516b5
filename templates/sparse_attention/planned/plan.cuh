// The planning kernel. A block writes one list, and keeps the order of the rows that it is made of.
//
//   warp   32 * PLAN_EACH neighbouring positions of one token's indices into one cache, the first cache's first
//   lane   every 32nd of those
#pragma once
#include "../launch.cuh"
#include "unite.cuh"

template <typename V>
struct PlanShared {
  SlotTable<(V::UNITED > 1 ? V::TABLE_BITS : 1)> table;
  int2 counts[32];  // of each warp's entries, after and before uniting
};

constexpr float APART_COST = 0.72f;  // of a key in a family for few heads, where one in wgmma costs 1

// Over a warp.
template <int COUNT>
KW_DEVICE int count_valid(const int (&slots)[COUNT]) {
  int own = COUNT;
#pragma unroll
  for (int slot : slots) own += slot >> 31;
  return warp_total(own);
}

template <typename V>
struct PlanWarp {
  static constexpr int POSITIONS = 32 * V::PLAN_EACH, FIRST_WARPS = V::UNITED * cdiv(V::TOPK, POSITIONS);
  static_assert(V::PLAN_WARPS == FIRST_WARPS + V::UNITED * cdiv(V::EXTRA_TOPK, POSITIONS) && V::UNITED <= 8);

  const bool is_extra = V::EXTRA_TOPK > 0 && warp_number() >= FIRST_WARPS;
  const int in_cache = warp_number() - (is_extra ? FIRST_WARPS : 0);
  const int row_warps = (is_extra ? V::PLAN_WARPS - FIRST_WARPS : FIRST_WARPS) / V::UNITED;
  const int member = in_cache / row_warps;  // which of the united tokens

  // An invalid index becomes -1.
  KW_DEVICE void read(const Inputs& inputs, int tokens, int (&slots)[V::PLAN_EACH]) const {
    List list = inputs.first;
    if (is_extra) list = inputs.extra;
    const int number = blockIdx.x * V::UNITED + member, first = in_cache % row_warps * POSITIONS + lane_number();
    const int in_row = (number < tokens ? list.width : 0) - first;
    const Token token(min(number, tokens - 1), inputs.steps);
    const int* indices = opaque(list.indices.of(token) + first);
#pragma unroll
    for (int i = 0; i < V::PLAN_EACH; i++) slots[i] = 32 * i < in_row ? load_global(indices + 32 * i) : -1;
    const bool has_lengths = is_extra ? V::HAS_EXTRA_LENGTHS : V::HAS_LENGTHS;
    const int in_length = has_lengths ? max(load_global(list.lengths + token.sequence), 0) - first : POSITIONS;
#pragma unroll
    for (int i = 0; i < V::PLAN_EACH; i++)
      if (32 * i >= in_length || !list.cache.holds(slots[i])) slots[i] = -1;
  }
};

template <typename V>
struct ListWriter {
  int* slots;
  uint8_t* owners;

  KW_DEVICE explicit ListWriter(const Lists& lists)
      : slots(opaque(lists.slots + first())), owners(opaque(lists.owners + first())) {}

  static KW_DEVICE int64_t first() { return (int64_t)blockIdx.x * (V::LIST_TILES * V::TILE_KEYS); }

  // Only a valid slot is written.
  KW_DEVICE void write(uint32_t entry, int slot, uint32_t its_owners) const {
    store_global_if(slot >= 0, slots + entry, slot);
    if (V::UNITED > 1) store_global_if(slot >= 0, owners + entry, its_owners);
  }

  KW_DEVICE void pad(int from, int tiles) const {
#pragma unroll 1
    for (int entry = from + threadIdx.x; entry < tiles * V::TILE_KEYS; entry += 32 * V::PLAN_WARPS) {
      slots[entry] = -1;
      if (V::UNITED > 1) owners[entry] = 0;
    }
  }
};

template <typename V>
KW_DEVICE void plan(const Inputs& inputs, int tokens, bool may_part, const Lists& lists) {
  PlanShared<V>& shared = dynamic_shared<PlanShared<V>>();
  static_assert(sizeof shared <= V::PLAN_BYTES, "the script must reserve all of PlanShared");
  const PlanWarp<V> warp;
  int slots[V::PLAN_EACH];
  uint32_t owners[V::PLAN_EACH] = {};

  if constexpr (V::UNITED > 1) shared.table.template clear<32 * V::PLAN_WARPS>();
  wait_for_previous_kernel();
  let_next_kernel_start();
  warp.read(inputs, tokens, slots);
  if (V::RELAYS && blockIdx.x == 0) {
#pragma unroll 1
    for (int block = threadIdx.x; block < V::RUNS * V::HEAD_GROUPS; block += 32 * V::PLAN_WARPS)
      lists.handed[block] = 0;
  }
  const int named = count_valid(slots);
  if constexpr (V::UNITED > 1) {
    __syncthreads();
    shared.table.unite(slots, owners, warp.is_extra, 1 << warp.member);
  }

  const int2 own = {count_valid(slots), V::MAY_PART ? named : 0};
  if (lane_number() == 0) shared.counts[warp_number()] = own;
  __syncthreads();
  const auto [count, count_apart] = lane_number() < V::PLAN_WARPS ? shared.counts[lane_number()] : int2{};
  if (V::MAY_PART && may_part && warp_total(count) > APART_COST * warp_total(count_apart)) {
    if (threadIdx.x == 0) lists.sizes[blockIdx.x] = {};
    return;
  }
  const auto in_warps_before = [count = count](int end) { return warp_total(lane_number() < end ? count : 0); };
  const int first_count = in_warps_before(warp.FIRST_WARPS);
  const int extra_count = V::EXTRA_TOPK > 0 ? warp_total(count) - first_count : 0;
  const int first_tiles = max(cdiv(first_count, V::TILE_KEYS), extra_count == 0);
  const int tiles = first_tiles + cdiv(extra_count, V::TILE_KEYS), gap = first_tiles * V::TILE_KEYS - first_count;

  const ListWriter<V> writer(lists);
  const uint32_t lanes_before = (1u << lane_number()) - 1;
  int entry = in_warps_before(warp_number()) + (warp.is_extra ? gap : 0);
#pragma unroll
  for (int i = 0; i < V::PLAN_EACH; i++) {
    const uint32_t kept = __ballot_sync(ALL_LANES, slots[i] >= 0);
    writer.write(entry + __popc(kept & lanes_before), slots[i], owners[i]);
    entry += __popc(kept);
  }
  writer.pad(first_count, first_tiles);
  if (V::EXTRA_TOPK > 0) writer.pad(first_count + gap + extra_count, tiles);
  if (threadIdx.x == 0) lists.sizes[blockIdx.x] = ListSize::of(first_tiles, tiles);
}
