// Exact selection of the best k scores of a row that has more, for any k up to K. S is a Sizes.
//
//   team    one row: a block, or a cluster whose blocks each take a slice
//   thread  ITEMS scores of each chunk of the slice; a slice of one chunk is read only once
//
// A histogram finds the cut: the bin that holds the k-th best score. Scores in better bins are chosen. Those in the cut
// are candidates, which the leader ranks one against another. When they are too many for that, a finer histogram is
// made of the keys between the best and the worst of them, until they are few, or all equal and so taken by position.
// Nothing is ever dropped, and no result depends on the order of an atomic operation.
//
// An Output takes each chosen position with its slot, 0 to k - 1: `put(slot, position, read(position))`.
#pragma once
#include "crowd.cuh"
#include "sample.cuh"

constexpr int DENSE_RATIO = 6;  // the chosen scores are dense in a row that is shorter than this many times k

template <typename S, typename Output>
KW_DEVICE void select(Team<S>& team, const typename S::Row& row, Output output, int k = S::K) {
  Shared<S>& shared = team.shared;
  Sample<S> sample;
  if (threadIdx.x < 32) sample.load(row, k);
  Slice<S> slice(row, team.rank, team.size);
  slice.load(0);
  slice.load_loose();
  if (threadIdx.x < 32) {
    const ValueBins<S> bins = sample.bins(shared.sample);
    if (threadIdx.x == 0) shared.bins = bins;
  }
  __syncthreads();

  const ValueBins<S> bins = shared.bins;
  count(shared, slice, bins);
  const Cut cut = find_cut(team, k);
  if (__builtin_expect(cut.is_crowded(), false)) return select_in_crowd(team, row, bins, cut, k, output);
  sift(team, slice, bins, cut, row.length < DENSE_RATIO * k);
  deliver_staged(shared, cut.earlier.above, cut.own.above, output);
  rank_candidates(team, cut, k, output);
}
