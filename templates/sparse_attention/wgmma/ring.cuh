// What the warpgroups hand to one another in shared memory, and the barriers that they do it by.
#pragma once
#include "common/named_barrier.cuh"
#include "common/wgmma.cuh"

// A tile is cut into panels of 64 columns, each an operand as common/wgmma.cuh lays it out.
constexpr int PANELS = KEY_VECTORS / 8, PANEL_VECTORS = 8 * TILE_KEYS, PANEL_BYTES = 16 * PANEL_VECTORS;
constexpr int STAGE_BYTES = PANELS * PANEL_BYTES;
constexpr int QUERY_TILES = GROUP_HEADS / TILE_KEYS;  // the queries pass through the ring as keys do
constexpr int ACCUMULATOR_WARPS = 8;
static_assert(TILE_KEYS == 32 || (TILE_KEYS == 64 && !FP8));
static_assert(RING >= QUERY_TILES && RING >= 2, "the scorers hold all the queries at once, and may be a tile ahead");
static_assert(SHARERS == 1 || (HEAD_GROUPS == 2 && GATHER_THREADS < 128), "the last warp forwards");

static_assert(MERGE != Merge::cluster || (SPLITS == 2 && SHARERS == 1));

enum NamedBarrier { PRODUCERS = 1, SCORERS };

// Every item has at least one tile of keys, though all of them may be masked.
struct alignas(16) Label {
  uint64_t valid;
  int is_last;
  int is_forwarded;
};

// scripts/kernels/common/attention_wgmma.lua adds up the same sizes.
struct Shared {
  uint4 tiles[RING][PANELS][PANEL_VECTORS];
  uint4 queries[PANELS - HELD_PANELS][8 * GROUP_HEADS];  // the panels that the scorers have no registers for
  uint4 weights[TILE_KEYS / 32][8 * GROUP_HEADS];        // of two tiles in turn, side by side
  float4 factors[2][GROUP_HEADS / 2];  // with them: two heads' decays, and after the last tile their scales
  uint4 packed[FP8 ? STAGES * TILE_KEYS * PACKED_VECTORS : 1];
  uint4 zeros[FP8 ? PACKED_VECTORS : 1];  // widened in place of a masked token
  float logs[GROUP_HEADS / 2][2];         // for a merge in the cluster
  Label labels[RING];
  uint64_t filled[RING], emptied[RING], weighed[2], used[2];  // barriers
  uint64_t fetched[STAGES], inbox_free, inbox_full;
  Slots named;
};
static_assert(sizeof(Shared) <= SMEM_BYTES, "the script must reserve all of Shared");

KW_DEVICE void prepare_shared(Shared& shared) {
  if (FP8 && threadIdx.x < PACKED_VECTORS) shared.zeros[threadIdx.x] = {};
  if (threadIdx.x < RING) {
    barrier_init(shared_address(&shared.filled[threadIdx.x]), GATHER_THREADS + 1);
    barrier_init(shared_address(&shared.emptied[threadIdx.x]), SHARERS * (ACCUMULATOR_WARPS + SHARERS - 1));
  }
  if (threadIdx.x < 2) {
    barrier_init(shared_address(&shared.weighed[threadIdx.x]), 4);
    barrier_init(shared_address(&shared.used[threadIdx.x]), ACCUMULATOR_WARPS);
  }
  if (FP8 && threadIdx.x < STAGES) barrier_init(shared_address(&shared.fetched[threadIdx.x]), GATHER_THREADS / 32);
  if (MERGE == Merge::cluster && threadIdx.x == 0)
    barrier_init(shared_address(&shared.inbox_free), ACCUMULATOR_WARPS),
        barrier_init(shared_address(&shared.inbox_full), 1);
  barrier_publish();
  if (SHARERS > 1 || MERGE == Merge::cluster) cluster_arrive(), cluster_wait();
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

// A warp is done with a stage, and speaks for WARPS of them. A stage is free once both sharers are done with it.
template <int WARPS = 1>
KW_DEVICE void release(Shared& shared, uint32_t stage) {
  const uint32_t barrier = shared_address(&shared.emptied[stage]);
  __syncwarp();
  if (lane_number() < WARPS * SHARERS)
    SHARERS > 1 ? barrier_arrive_across(in_cluster_block(barrier, lane_number() % SHARERS)) : barrier_arrive(barrier);
}

template <typename Work>
KW_DEVICE void for_each_item(const Call& call, Work work) {
#pragma unroll 1
  for (uint32_t item = blockIdx.x; item < call.tokens * (uint32_t)(SPLITS * HEAD_GROUPS); item += gridDim.x)
    work(Place(item));
}

// The operand that holds a turn's weights, and their first chunk in each of its rows.
KW_DEVICE uint32_t weights_panel(uint32_t turn) { return turn * TILE_KEYS / 64; }
KW_DEVICE uint32_t weights_chunk(uint32_t turn) { return turn * TILE_KEYS / 8 % 8; }
