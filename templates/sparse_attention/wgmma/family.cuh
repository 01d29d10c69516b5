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
#include "ring.cuh"
#include "producer.cuh"
#include "scorer.cuh"
#include "accumulator.cuh"

static_assert(PRODUCER_REGISTERS + SCORER_REGISTERS + 2 * ACCUMULATOR_REGISTERS <= 65536 / 128);

KW_DEVICE void attend(const Call& call) {
  Shared& shared = dynamic_shared<Shared>();
  const int warp = __shfl_sync(ALL_LANES, warp_number(), 0);

  prepare_shared(shared);
  begin_after_previous_kernel();
  if (warp < 4) {
    shrink_registers<PRODUCER_REGISTERS>();
    if (warp < GATHER_THREADS / 32) produce(shared, call);
    if (SHARERS > 1 && warp == 3) forward(shared, call);
  } else if (warp < 8) {
    grow_registers<SCORER_REGISTERS>();
    score(shared, call);
  } else {
    grow_registers<ACCUMULATOR_REGISTERS>();
    accumulate(shared, call, warp / 4 - 2);
  }
  if (OVERLAP == Overlap::late) let_next_kernel_start();
  if (SHARERS > 1) cluster_arrive(), cluster_wait();  // the other block may still arrive at this one's barriers
}
