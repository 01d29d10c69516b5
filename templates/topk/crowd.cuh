// For a cut that holds too many scores to rank: finer histograms, until they are few, or all equal.
#pragma once
#include "sift.cuh"

// Smaller chunks keep this rare path's code short, and leave the common one its registers.
template <typename S>
using CrowdSlice = Slice<S, (S::ITEMS < 16 ? S::ITEMS : 16)>;

// The slice holds the scores of its last chunk after this.
template <typename S, typename Bins>
KW_DEVICE KeyRange find_keys_inside(Team<S>& team, CrowdSlice<S>& slice, const Bins& bins, const Cut& cut) {
  const uint32_t cut_grade = BEST_GRADE<S> - cut.bin;
  float lowest = __uint_as_float(0x7fffffff), highest = -KW_INFINITY;  // fminf passes over that NaN
  const auto include = [&](float score, uint32_t grade) {
    if (grade != cut_grade) return;
    lowest = fminf(lowest, score);
    highest = greater_or_nan(highest, score);
  };
  include(slice.loose(), slice.loose_grade(bins));
#pragma unroll 1
  for (int chunk = 0; chunk <= slice.last_chunk; chunk++) {
    slice.load(chunk);
    slice.for_pairs([&](int i) {
      const uint32_t pair = bins.grades(slice.item(i), slice.item(i + 1));
      include(slice.item(i), pair & 0xffff);
      include(slice.item(i + 1), pair >> 16);
    });
  }
  const auto widest = [](KeyRange some) { return KeyRange{warp_least(some.low), warp_greatest(some.high)}; };
  KeyRange keys = widest({key_of(lowest), key_of(highest)});
  if (lane_number() == 0) team.shared.ranges[warp_number()] = keys;
  __syncthreads();
  keys = widest(team.shared.ranges[lane_number() % S::WARPS]);
  if (team.is_alone()) return keys;

  const uint32_t round = team.rounds++;
  if (threadIdx.x == 0) team.announce(round, {keys.low, keys.high}, 1);
  __syncthreads();
  const uint4 theirs = team.shared.inbox[round % 2][lane_number() % S::CLUSTER][0];
  return widest({theirs.x, theirs.y});
}

// Narrows a crowded cut, and stages what is above the final one. If that is still crowded, it holds only the key that
// this returns.
template <typename S>
KW_DEVICE uint32_t narrow(Team<S>& team, CrowdSlice<S>& slice, const ValueBins<S>& first_bins, int k, Cut& cut) {
  KeyBins<S> bins(find_keys_inside(team, slice, first_bins, cut));
#pragma unroll 1
  while (true) {
    if (bins.keys.low == bins.keys.high) {
      if (cut.own.above == 0) return bins.keys.low;
      cut.bin = 1;
      slice.for_pairs([&](int i) { slice.grade_pair(bins, i); });
      break;
    }
    if (slice.last_chunk > 0) slice.load(0);
    count(team.shared, slice, bins);
    cut = find_cut(team, k);
    if (!cut.is_crowded()) break;
    bins = KeyBins<S>(find_keys_inside(team, slice, bins, cut));
  }
  sift(team, slice, bins, cut, false);
  return bins.keys.low;
}

// Every score inside the cut has this key, so the first ones by position are chosen.
template <typename S, typename Output>
KW_DEVICE void take_ties(Team<S>& team, const CrowdSlice<S>& slice, const Cut& cut, uint32_t key, int k,
                         Output& output) {
  constexpr int RUN = 8;
  const int first_slot = cut.row.above + cut.earlier.inside, wanted = min(k - first_slot, cut.own.inside);
#pragma unroll 1
  for (int start = slice.begin + threadIdx.x * RUN, found = 0; found < wanted; start += S::THREADS * RUN) {
    uint32_t ties = 0;
#pragma unroll
    for (int i = 0; i < RUN; i++)
      ties |= (uint32_t)(start + i < slice.end & key_of(slice.row[min(start + i, slice.end - 1)]) == key) << i;
    const Sums sums = team.scan(__popc(ties));
    for (int to = found + sums.before; ties && to < wanted; ties &= ties - 1)
      team.shared.staged[to++] = start + __ffs(ties) - 1;
    found += sums.all;
  }
  __syncthreads();
  deliver_staged(team.shared, first_slot, wanted, output);
}

template <typename S, typename Output>
KW_DEVICE void select_in_crowd(Team<S>& team, const typename S::Row& row, const ValueBins<S>& bins, Cut cut, int k,
                               Output& output) {
  CrowdSlice<S> slice(row, team.rank, team.size);
  slice.load_loose();
  const uint32_t key = narrow(team, slice, bins, k, cut);
  deliver_staged(team.shared, cut.earlier.above, cut.own.above, output);
  if (cut.is_crowded())
    take_ties(team, slice, cut, key, k, output);
  else
    rank_candidates(team, cut, k, output);
}
