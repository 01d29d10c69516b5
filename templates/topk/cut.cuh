// The histogram of a row, and the cut: the bin that holds the k-th best score.
#pragma once
#include "slice.cuh"
#include "team.cuh"

// Counts the grade in one half of a pair. A dot product takes that half out, scales it and adds the address.
template <typename S>
KW_DEVICE void count_grade(Shared<S>& shared, uint32_t pair, int half) {
  const int of_grade_zero = shared_address(shared.counts) + 4 * BEST_GRADE<S>, step = (uint8_t)-4;
  const uint32_t address = __dp2a_lo((int)pair, step << 8 * half, of_grade_zero);
  atomicAdd(static_cast<int*>(__cvta_shared_to_generic(address)), 1);
}

// The slice holds the scores of its first chunk before this, and the grades of its last after.
template <typename S, int ITEMS, typename Bins>
KW_DEVICE void count(Shared<S>& shared, Slice<S, ITEMS>& slice, const Bins& bins) {
#pragma unroll 1
  for (int next = 1;; next++) {
    slice.for_pairs([&](int i) {
      slice.grade_pair(bins, i);
      count_grade(shared, slice.word(i), 0);
      count_grade(shared, slice.word(i), 1);
    });
    if (next > slice.last_chunk) break;
    slice.load(next);
  }
  if (slice.has_loose()) count_grade(shared, slice.loose_grade(bins), 0);
  __syncthreads();
}

template <typename S>
KW_DEVICE void find_cut_alone(Shared<S>& shared, const Running& running, int k) {
  if (running.before >= k || running.up_to[7] < k) return;
  int bin = 8 * threadIdx.x, above = running.before, through = running.up_to[0];
#pragma unroll
  for (int i = 0; i < 7; i++) {
    if (running.up_to[i] >= k) continue;
    bin = 8 * threadIdx.x + i + 1;
    above = running.up_to[i];
    through = running.up_to[i + 1];
  }
  const Tally tally = {above, through - above};
  shared.cut = Cut{tally, bin, {}, tally};
}

template <typename S>
KW_DEVICE void find_cut_in_cluster(Team<S>& team, uint32_t round, const Running& running, int k) {
  team.announce(round, running.packed(), S::GROUPS);
  int row, earlier, own;
  const auto add_blocks = [&](int bin) {
    row = earlier = own = 0;
#pragma unroll
    for (int rank = 0; rank < S::CLUSTER; rank++) {
      const int some = bin >= 0 ? reinterpret_cast<const uint16_t*>(team.shared.inbox[round % 2][rank])[bin] : 0;
      row += some;
      earlier += rank < team.rank ? some : 0;
      own += rank == team.rank ? some : 0;
    }
  };
  add_blocks(8 * threadIdx.x + 7);
  const int short_groups = __popc(__ballot_sync(ALL_LANES, row < k));
  if (short_groups == 32) return;

  // The warp looks at the bins of its first group that reaches k, and at the one before them in lane 0.
  const int bin = 8 * (32 * warp_number() + short_groups) + min(lane_number(), 8) - 1;
  add_blocks(bin);
  const auto tally = [&](int through) {
    const int above = __shfl_up_sync(ALL_LANES, through, 1);
    return Tally{above, through - above};
  };
  const Cut cut = {tally(row), bin, tally(earlier), tally(own)};
  if (cut.row.above < k && row >= k) team.shared.cut = cut;
}

// Only a few warps work here: an instruction that every warp runs takes as long as one more score for each thread.
template <typename S>
KW_DEVICE Cut find_cut(Team<S>& team, int k) {
  const uint32_t round = team.rounds++;
  team.add_up_counts([&](const Running& running) {
    if (team.is_alone())
      find_cut_alone(team.shared, running, k);
    else
      find_cut_in_cluster(team, round, running, k);
  });
  __syncthreads();
  Cut cut = team.shared.cut;
  if constexpr (S::CLUSTER == 1) cut = {cut.row, cut.bin, {}, cut.row};
  return cut;
}
