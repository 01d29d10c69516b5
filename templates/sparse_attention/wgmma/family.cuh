// The family on wgmma, for sm_90a. One gather serves 64 heads, which are the rows of every multiply.
//
//   block         a run of items, one after another, with one pipeline through them all
//   warpgroup 0   produces: gathers an item's queries and then its tiles of keys into a ring of stages
//   warpgroup 1   scores each tile, with most of the queries in its registers, and takes the softmax
//   warpgroups    2 and 3 each accumulate half of the output's columns, while the next tile is scored
//
// With two SHARERS, the two groups of a token's heads form a cluster. Each gathers every second tile, and one more warp
// of the producers' forwards it to the other.
#pragma once
#include "accumulator.cuh"
#include "producer.cuh"
#include "scorer.cuh"

template <typename V>
KW_DEVICE void attend(const Call<V>& call) {
  static_assert(V::PRODUCER_REGISTERS + V::SCORER_REGISTERS + 2 * ACCUMULATOR_REGISTERS <= 65536 / 128);
  Shared<V>& shared = dynamic_shared<Shared<V>>();
  const int warp = __shfl_sync(ALL_LANES, warp_number(), 0);

  prepare_shared(shared);
  begin_after_previous_kernel<V>();
  if (warp < 4) {
    shrink_registers<V::PRODUCER_REGISTERS>();
    if (warp < V::GATHER_THREADS / 32) produce(shared, call);
    if (V::SHARERS > 1 && warp == 3) forward(shared, call);
  } else if (warp < 8) {
    grow_registers<V::SCORER_REGISTERS>();
    score(shared, call);
  } else {
    grow_registers<ACCUMULATOR_REGISTERS>();
    accumulate(shared, call, warp / 4 - 2);
  }
  if (V::OVERLAP == Overlap::late) let_next_kernel_start();
  if (V::SHARERS > 1) cluster_arrive(), cluster_wait();  // the other block may still arrive at this one's barriers
}
