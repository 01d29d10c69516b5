// The blocks that share a row: one alone, or a whole cluster. Rank 0 leads.
#pragma once
#include "common/copy.cuh"
#include "common/launch.cuh"
#include "common/warp.cuh"
#include "bins.cuh"

enum List { CANDIDATES, CHOSEN };  // of the leader's, which every block posts entries to

// How many scores are in better bins than the cut, and in it.
struct Tally {
  int above, inside;
};

// The bin that holds the k-th best score.
struct alignas(16) Cut {
  Tally row;  // `inside` is exact unless it is far more than k
  int bin;
  Tally earlier, own;  // earlier: in blocks of lower rank

  KW_DEVICE bool is_crowded() const { return row.inside > MOST_CANDIDATES; }
};

// scripts/kernels/common/selection.lua adds up the same sizes.
template <typename S>
struct Shared {
  uint4 counts[S::BINS / 4];              // the histogram, zero between rounds
  uint4 inbox[2][S::CLUSTER][S::GROUPS];  // what each block announced, for even and odd rounds
  float4 sample[8];
  Cut cut;
  int owners_sums[8];
  Entry candidates[MOST_CANDIDATES];
  Entry chosen[S::SORT_SLOTS];
  uint64_t inbox_barriers[2], list_barriers[2];
  int sums[2][32];
  KeyRange ranges[32];
  ValueBins<S> bins;
  uint32_t candidate_count;
  int staged[S::K];  // positions, on their way out
};

// The number of scores in better bins than a group, and up to and including each of its bins.
struct Running {
  int before, up_to[8];

  // In 16 bits each, where 65535 stands for any more.
  KW_DEVICE uint4 packed() const {
    const auto pair = [&](int i) -> uint32_t {
      return __byte_perm(min(up_to[i], 65535), min(up_to[i + 1], 65535), 0x5410);
    };
    return {pair(0), pair(2), pair(4), pair(6)};
  }
};

struct Sums {
  int before, all;
};

template <typename S>
struct Team {
  Shared<S>& shared;
  int rank = blockIdx.x % S::CLUSTER, size = 1;
  uint32_t rounds = 0, scans = 0;

  // Touches no global memory. A barrier of the block must follow before anything else here.
  KW_DEVICE explicit Team(Shared<S>& shared) : shared(shared) {
    if (threadIdx.x < S::GROUPS) shared.counts[2 * threadIdx.x] = shared.counts[2 * threadIdx.x + 1] = {};
    if (threadIdx.x == 0) shared.candidate_count = 0;
    if constexpr (S::CLUSTER > 1) {
      if (threadIdx.x < 2) {
        barrier_init(shared_address(&shared.inbox_barriers[threadIdx.x]), 1);
        barrier_init(shared_address(&shared.list_barriers[threadIdx.x]), 1);
        barrier_publish();
      }
      __syncwarp();
      cluster_arrive();
      cluster_wait();
    }
  }

  // Returns whether this block has a part in a row of this length.
  KW_DEVICE bool join(int length, int k = S::K) {
    size = length > max(S::SOLO_LENGTH, k) ? S::CLUSTER : 1;
    return rank < size;
  }

  KW_DEVICE bool is_alone() const { return S::CLUSTER == 1 || size == 1; }
  KW_DEVICE bool leads() const { return S::CLUSTER == 1 || rank == 0; }

  // Over this block's threads, in order. It is also a barrier.
  KW_DEVICE Sums scan(int count) {
    int* sums = shared.sums[scans++ % 2];
    const int running = warp_running_total(count), warp = threadIdx.x / 32;
    if (lane_number() == 31) sums[warp] = running;
    __syncthreads();
    const int sum = lane_number() < S::WARPS ? sums[lane_number()] : 0;
    return {warp_total(lane_number() < warp ? sum : 0) + running - count, warp_total(sum)};
  }

  // The first `speakers` threads of each block of a cluster give a vector each, and wait for everyone's. Other threads
  // may read the round's inbox, [rank][thread], after the block's next barrier. It lasts until the next round begins.
  KW_DEVICE void announce(uint32_t round, const uint4& vector, int speakers) {
    if constexpr (S::CLUSTER > 1) {
      const uint32_t barrier = shared_address(&shared.inbox_barriers[round % 2]);
      const uint32_t place = shared_address(&shared.inbox[round % 2][rank][threadIdx.x]);
#pragma unroll
      for (int to = 0; to < S::CLUSTER; to++) send(in_cluster_block(place, to), vector, in_cluster_block(barrier, to));
      if (threadIdx.x == 0) barrier_expect(barrier, S::CLUSTER * speakers * sizeof vector);
      barrier_wait_for_cluster(barrier, round / 2 % 2);
    }
  }

  KW_DEVICE void post(List list, int slot, Entry entry) {
    Entry* place = (list == CANDIDATES ? shared.candidates : shared.chosen) + slot;
    if (is_alone())
      *place = entry;
    else if constexpr (S::CLUSTER > 1)
      send(in_cluster_block(shared_address(place), 0), entry,
           in_cluster_block(shared_address(&shared.list_barriers[list]), 0));
  }

  // For the leader, once for each list, with thread 0 among the callers. One that is alone needs a barrier instead.
  KW_DEVICE void await(List list, int entries) {
    if constexpr (S::CLUSTER > 1) {
      if (is_alone()) return;
      const uint32_t barrier = shared_address(&shared.list_barriers[list]);
      if (threadIdx.x == 0) barrier_expect(barrier, entries * sizeof(Entry));
      barrier_wait_for_cluster(barrier);
    }
  }

  // Empties the histogram, and calls `use(running)` in the owner of each group. The whole block takes the barrier,
  // since racecheck reports false hazards after one that only the owners take.
  template <typename Use>
  KW_DEVICE void add_up_counts(Use use) {
    const bool is_owner = threadIdx.x < S::GROUPS;
    Running running = {};
    if (is_owner) {
      const uint4 a = shared.counts[2 * threadIdx.x], b = shared.counts[2 * threadIdx.x + 1];
      const int own = (a.x + a.y + a.z) + (a.w + b.x + b.y) + (b.z + b.w), in_warp = warp_running_total(own);
      if (lane_number() == 31) shared.owners_sums[warp_number()] = in_warp;
      running.before = in_warp - own;
    }
    __syncthreads();
    if (!is_owner) return;

    const uint4 a = shared.counts[2 * threadIdx.x], b = shared.counts[2 * threadIdx.x + 1];  // holding them spills
    const uint32_t counts[8] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
#pragma unroll
    for (int warp = 0; warp < S::GROUPS / 32 - 1; warp++) {
      const int sum = shared.owners_sums[warp];
      running.before += warp < warp_number() ? sum : 0;
    }
#pragma unroll
    for (int i = 0; i < 8; i++) running.up_to[i] = (i == 0 ? running.before : running.up_to[i - 1]) + counts[i];
    shared.counts[2 * threadIdx.x] = shared.counts[2 * threadIdx.x + 1] = {};
    use(running);
  }
};
