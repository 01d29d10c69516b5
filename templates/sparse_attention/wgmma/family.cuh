// The family on wgmma, for sm_90a. One gather serves 64 heads, which are the rows of every multiply.
//
//   block         a run of items, one after another, with one pipeline through them all
//   warpgroup 0   produces: gathers an item's queries and then its tiles of keys into a ring of stages
//   warpgroup 1   scores each tile, with most of the queries in its registers, and takes the softmax
//   warpgroups    2 and 3 each accumulate half of the output's columns, while the next tile is scored
//
// Where tokens are UNITED, the 64 rows are the heads of several, and each row masks the keys that are not its token's.
#pragma once
#include "accumulator.cuh"
#include "producer.cuh"
#include "scorer.cuh"

namespace wgmma {

// `work` is the producers' Run, or their Items.
template <typename V, typename Work>
KW_DEVICE void take_roles(Shared<V>& shared, const Call<V>& call, Work work) {
  static_assert(V::PRODUCER_REGISTERS + V::SCORER_REGISTERS + 2 * ACCUMULATOR_REGISTERS <= 65536 / 128);
  const int warp = __shfl_sync(ALL_LANES, warp_number(), 0);
  if (warp < 4) {
    shrink_registers<V::PRODUCER_REGISTERS>();
    if (warp < V::GATHER_THREADS / 32) produce(shared, call, work);
  } else if (warp < 8) {
    grow_registers<V::SCORER_REGISTERS>();
    score(shared, call);
  } else {
    grow_registers<ACCUMULATOR_REGISTERS>();
    accumulate(shared, call, warp / 4 - 2);
  }
}

template <typename V>
KW_DEVICE void attend(const Call<V>& call) {
  Shared<V>& shared = dynamic_shared<Shared<V>>();
  prepare_shared(shared);
  begin_after_previous_kernel<V>();
  if constexpr (V::IS_PLANNED) {
    const Run<V> run(call, shared.scratch);
    if (run.has_more()) take_roles(shared, call, run);
  } else {
    take_roles(shared, call, Items<V>(call));
  }
  if (V::OVERLAP == Overlap::late) let_next_kernel_start();
}

}  // namespace wgmma
