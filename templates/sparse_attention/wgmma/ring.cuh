// What the warpgroups hand to one another in shared memory, and the barriers that they do it by.
#pragma once
#include "../planned/run.cuh"
#include "../slots.cuh"
#include "../softmax.cuh"
#include "common/copy.cuh"
#include "common/named_barrier.cuh"
#include "common/wgmma.cuh"

namespace wgmma {

// A tile is cut into panels of 64 columns, each an operand as common/wgmma.cuh lays it out.
template <typename V>
struct Tile {
  static constexpr int PANEL_VECTORS = 8 * V::TILE_KEYS, PANEL_BYTES = 16 * PANEL_VECTORS;
  static constexpr int BYTES = V::PANELS * PANEL_BYTES;
  static constexpr int OF_QUERIES = V::GROUP_HEADS / V::TILE_KEYS;  // they pass through the ring as keys do
  static constexpr int OWNER_VECTORS = V::TILE_KEYS / 16;
};

constexpr int ACCUMULATOR_WARPS = 8;

enum NamedBarrier { PRODUCERS = 1, SCORERS };

// Every item has at least one tile of keys, though all of them may be masked.
struct alignas(16) Label {
  uint64_t valid;
  int list;  // this and the last two are for a planned item
  bool is_last;
  bool ends_run;
  short piece;
};

// Of the heads that four lanes hold.
struct alignas(16) TwoSummaries {
  Summary of[2];
};

// scripts/kernels/common/attention_wgmma.lua adds up the same sizes.
template <typename V>
struct Shared {
  static_assert(V::TILE_KEYS == 32 || (V::TILE_KEYS == 64 && !V::IS_PACKED));
  static_assert(V::RING >= Tile<V>::OF_QUERIES && V::RING >= 2,
                "the scorers hold all the queries, and run a tile ahead");
  static_assert(V::MERGE != Merge::cluster || (V::SPLITS == 2 && !V::HAS_MAX_LOGITS));

  uint4 tiles[V::RING][V::PANELS][Tile<V>::PANEL_VECTORS];
  uint4 queries[V::PANELS - V::HELD_PANELS][8 * V::GROUP_HEADS];  // the panels that the scorers have no registers for
  uint4 weights[V::TILE_KEYS / 32][8 * V::GROUP_HEADS];           // of two tiles in turn, side by side
  float4 factors[2][V::GROUP_HEADS / 2];  // with them: two heads' decays, and after the last tile their scales
  uint4 packed[V::IS_PACKED ? V::STAGES * V::TILE_KEYS * V::STAGED_VECTORS : 1];
  uint4 zeros[V::IS_PACKED ? V::STAGED_VECTORS : 1];  // widened in place of a masked token
  float logs[V::GROUP_HEADS / 2][2];                  // for a merge in the cluster
  TwoSummaries own_summaries[2]
                            [V::RELAYS ? 32 : 1];  // of the run's piece that is handed on, and of the one that takes in
  TwoSummaries handed_summaries[V::RING][V::RELAYS ? 32 : 1];
  Label labels[V::RING];
  uint4 owners[V::RING][Tile<V>::OWNER_VECTORS];  // in place of a label's `valid`, where tokens are united
  uint4 batch_owners[V::UNITED > 1 ? V::TILES* Tile<V>::OWNER_VECTORS : 1];
  RunScratch scratch;
  uint64_t filled[V::RING], emptied[V::RING], weighed[2], used[2];  // barriers
  uint64_t fetched[V::STAGES], inbox_free, inbox_full;
  Slots<V> named;
};

template <typename V>
KW_DEVICE void prepare_shared(Shared<V>& shared) {
  static_assert(sizeof shared <= V::SMEM_BYTES, "the script must reserve all of Shared");
  if (V::IS_PACKED && threadIdx.x < V::STAGED_VECTORS) shared.zeros[threadIdx.x] = {};
  if (threadIdx.x < V::RING) {
    barrier_init(shared_address(&shared.filled[threadIdx.x]), V::GATHER_THREADS + 1);
    barrier_init(shared_address(&shared.emptied[threadIdx.x]), ACCUMULATOR_WARPS);
  }
  if (threadIdx.x < 2) {
    barrier_init(shared_address(&shared.weighed[threadIdx.x]), 4);
    barrier_init(shared_address(&shared.used[threadIdx.x]), ACCUMULATOR_WARPS);
  }
  if (V::IS_PACKED && threadIdx.x < V::STAGES)
    barrier_init(shared_address(&shared.fetched[threadIdx.x]), V::GATHER_THREADS / 32);
  if (V::MERGE == Merge::cluster && threadIdx.x == 0)
    barrier_init(shared_address(&shared.inbox_free), ACCUMULATOR_WARPS),
        barrier_init(shared_address(&shared.inbox_full), 1);
  barrier_publish();
  if (V::MERGE == Merge::cluster) cluster_arrive(), cluster_wait();
  __syncthreads();
}

// A place in a ring of SIZE, and whether the ring has gone round an odd number of times.
template <int SIZE>
struct Turn {
  uint32_t at = 0, parity = 0;

  KW_DEVICE void advance() {
    if (++at == SIZE) at = 0, parity ^= 1;
  }
  KW_DEVICE bool is_full(uint64_t (&barriers)[SIZE]) const {
    return barrier_test(shared_address(&barriers[at]), parity);
  }
  KW_DEVICE void wait_until_full(uint64_t (&barriers)[SIZE]) const {
    barrier_wait(shared_address(&barriers[at]), parity);
  }
  // Passes at once on the first round.
  KW_DEVICE void wait_until_free(uint64_t (&barriers)[SIZE]) const {
    barrier_wait(shared_address(&barriers[at]), parity ^ 1);
  }
};

// A warp is done with a stage, and speaks for WARPS of them.
template <int WARPS = 1, typename V>
KW_DEVICE void release(Shared<V>& shared, uint32_t stage) {
  __syncwarp();
  if (lane_number() < WARPS) barrier_arrive(shared_address(&shared.emptied[stage]));
}

// A block's items, for the warps that take them from the ring. Those learn of a planned one from its last label.
template <typename V>
class Items {
 public:
  KW_DEVICE explicit Items(const Call<V>& call) : call(call) {}

  KW_DEVICE bool has_more() const {
    return V::IS_PLANNED ? !has_ended : item < call.tokens * (uint32_t)(V::SPLITS * V::HEAD_GROUPS);
  }
  KW_DEVICE Place<V> current(const Label& last = {}) const {
    if constexpr (V::IS_PLANNED) return {Piece{last.list, last.piece}, call.tokens, call.inputs.steps};
    return {item, call.inputs.steps};
  }
  KW_DEVICE void advance(const Label& last = {}) {
    item += gridDim.x;
    has_ended = last.ends_run;
  }

 private:
  const Call<V>& call;
  uint32_t item = blockIdx.x;
  bool has_ended = false;
};

// The operand that holds a turn's weights, and their first chunk in each of its rows.
template <typename V>
KW_DEVICE uint32_t weights_panel(uint32_t turn) {
  return turn * V::TILE_KEYS / 64;
}
template <typename V>
KW_DEVICE uint32_t weights_chunk(uint32_t turn) {
  return turn * V::TILE_KEYS / 8 % 8;
}

}  // namespace wgmma
