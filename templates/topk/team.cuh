// The blocks that share a row: one alone, or a whole cluster. Rank 0 leads.
#pragma once
#include "common/copy.cuh"
#include "common/launch.cuh"
#include "common/warp.cuh"

constexpr int WARPS = THREADS / 32;
constexpr int GROUPS = BINS / 8;      // the first threads each own a group of 8 bins
constexpr int MOST_CANDIDATES = 256;  // a bin with more is crowded
constexpr int SOLO_LENGTH = 8192;     // up to here, talking costs more than sharing saves
static_assert(GROUPS <= THREADS && MOST_CANDIDATES <= THREADS);

enum List { CANDIDATES, CHOSEN };  // of the leader's, which every block posts entries to

// scripts/kernels/common/selection.lua adds up the same sizes.
struct Shared {
  uint4 counts[BINS / 4 + 1];       // the histogram, zero between rounds; then a word for place 1, which nobody reads
  uint4 inbox[2][CLUSTER][GROUPS];  // what each block announced, for even and odd rounds
  Entry candidates[MOST_CANDIDATES];
  Entry chosen[SORT_SLOTS];
  uint64_t inbox_barriers[2], list_barriers[2];
  int sums[2][32];
  KeyRange ranges[32];
  ValueBins bins;
  int candidate_count;
  int staged[K];  // positions, on their way out
};

struct Sums {
  int before, all;
};

struct Team {
  Shared& shared;
  int rank = blockIdx.x % CLUSTER, size = 1;
  int rounds = 0, scans = 0;

  // Touches no global memory. A barrier of the block must follow before anything else here.
  KW_DEVICE explicit Team(Shared& shared) : shared(shared) {
    if (threadIdx.x < GROUPS) shared.counts[2 * threadIdx.x] = shared.counts[2 * threadIdx.x + 1] = {};
    if (threadIdx.x == 0) shared.candidate_count = 0;
    if constexpr (CLUSTER > 1) {
      if (threadIdx.x < 2) {
        barrier_init(shared_address(&shared.inbox_barriers[threadIdx.x]), 1);
        barrier_init(shared_address(&shared.list_barriers[threadIdx.x]), 1);
        barrier_publish();
      }
      __syncwarp();
      cluster_arrive(), cluster_wait();
    }
  }

  // Returns whether this block has a part in a row of this length.
  KW_DEVICE bool join(int length) {
    size = length > max(SOLO_LENGTH, K) ? CLUSTER : 1;
    return rank < size;
  }

  KW_DEVICE bool is_alone() const { return CLUSTER == 1 || size == 1; }
  KW_DEVICE bool leads() const { return CLUSTER == 1 || rank == 0; }

  // Over this block's threads, in order. It is also a barrier.
  KW_DEVICE Sums scan(int count) {
    int* sums = shared.sums[scans++ % 2];
    const int running = warp_running_total(count), warp = threadIdx.x / 32;
    if (lane_number() == 31) sums[warp] = running;
    __syncthreads();
    const int sum = lane_number() < WARPS ? sums[lane_number()] : 0;
    return {warp_total(lane_number() < warp ? sum : 0) + running - count, warp_total(sum)};
  }

  // The first `speakers` threads of each block give a vector each, and wait for everyone's. Other threads may read the
  // result, [rank][thread], after the block's next barrier. It lasts until the next round begins.
  KW_DEVICE auto announce(const uint4& vector, int speakers) -> const uint4 (*)[GROUPS] {
    const int round = rounds++;
    uint4(*inbox)[GROUPS] = shared.inbox[round % 2];
    if (threadIdx.x >= speakers) return inbox;
    if (is_alone()) {
      inbox[0][threadIdx.x] = vector;
    } else if constexpr (CLUSTER > 1) {
      const uint32_t barrier = shared_address(&shared.inbox_barriers[round % 2]);
      const uint32_t place = shared_address(&inbox[rank][threadIdx.x]);
#pragma unroll
      for (int to = 0; to < CLUSTER; to++) send(in_cluster_block(place, to), vector, in_cluster_block(barrier, to));
      if (threadIdx.x == 0) barrier_expect(barrier, CLUSTER * speakers * sizeof vector);
      barrier_wait_for_cluster(barrier, round / 2 % 2);
    }
    return inbox;
  }

  KW_DEVICE void post(List list, int slot, Entry entry) {
    Entry* place = (list == CANDIDATES ? shared.candidates : shared.chosen) + slot;
    if (is_alone())
      *place = entry;
    else if constexpr (CLUSTER > 1)
      send(in_cluster_block(shared_address(place), 0), entry,
           in_cluster_block(shared_address(&shared.list_barriers[list]), 0));
  }

  // For the leader, once for each list, with thread 0 among the callers. One that is alone needs a barrier instead.
  KW_DEVICE void await(List list, int entries) {
    if constexpr (CLUSTER > 1) {
      if (is_alone()) return;
      const uint32_t barrier = shared_address(&shared.list_barriers[list]);
      if (threadIdx.x == 0) barrier_expect(barrier, entries * sizeof(Entry));
      barrier_wait_for_cluster(barrier);
    }
  }

  // Empties the histogram. Gives each group's owner the number of scores up to and including each of its bins, in 16
  // bits, where 65535 stands for any more. The last bin's number is `all`, whether or not it was counted.
  KW_DEVICE uint4 add_up_counts(int all) {
    uint4 a = {}, b = {};
    if (threadIdx.x < GROUPS) {
      a = shared.counts[2 * threadIdx.x], b = shared.counts[2 * threadIdx.x + 1];
      shared.counts[2 * threadIdx.x] = shared.counts[2 * threadIdx.x + 1] = {};
    }
    uint32_t up_to[8] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}, words[4] = {};
#pragma unroll
    for (int i = 1; i < 8; i++) up_to[i] += up_to[i - 1];
    const uint32_t before = scan(up_to[7]).before;
    if (threadIdx.x >= GROUPS) return {};
#pragma unroll
    for (int i = 0; i < 8; i++)
      words[i / 2] |= min(i == 7 && threadIdx.x == GROUPS - 1 ? all : before + up_to[i], 65535u) << i % 2 * 16;
    return {words[0], words[1], words[2], words[3]};
  }
};
