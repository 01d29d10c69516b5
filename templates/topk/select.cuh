// Exact selection of the best K scores of a row that has more. The including template defines Scores, K, THREADS,
// ITEMS, CLUSTER, BINS and SORT_SLOTS.
//
//   team    one row: a block, or a cluster whose blocks each take a slice
//   thread  ITEMS scores of each chunk of the slice; a slice of one chunk is read only once
//
// A histogram finds the cut: the bin that holds the K-th best score. Scores in better bins are chosen. Those in the cut
// are candidates, which the leader ranks one against another. When they are too many for that, a finer histogram is
// made of the keys between the best and the worst of them, until they are few, or all equal and so taken by position.
// Nothing is ever dropped, and no result depends on the order of an atomic operation.
//
// An Output takes each chosen position with its slot, 0 to K - 1: `put(slot, position, read(position))`.
#pragma once
#include "slice.cuh"
#include "bins.cuh"
#include "team.cuh"

// How many scores are in better bins than the cut, and in it.
struct Tally {
  int above, inside;
};

struct Cut {
  int bin;
  Tally row, earlier, own;  // earlier: in blocks of lower rank. `inside` is exact unless it is far more than K

  KW_DEVICE bool is_crowded() const { return row.inside > MOST_CANDIDATES; }
};

// The slice holds its first chunk before this, and its last after.
template <typename Slice, typename Bins>
KW_DEVICE void count(Shared& shared, Slice& slice, const Bins& bins) {
  uint32_t* counts = reinterpret_cast<uint32_t*>(shared.counts);
#pragma unroll 1
  for (int chunk = 0;; slice.load(chunk)) {
    // An atomic under a condition would be a branch, so items that are not valid are counted where nobody looks.
    if (slice.is_whole()) {
#pragma unroll
      for (int i = 0; i < Slice::COUNT; i++) atomicAdd(counts + bin_of(bins.place(slice.item(i))), 1);
    } else {
#pragma unroll
      for (int i = 0; i < Slice::COUNT; i++) {
        if (i % PER_VECTOR == 0 && !slice.has_vector(i / PER_VECTOR)) break;
        const uint32_t bin = bin_of(bins.place(slice.item(i)));
        atomicAdd(counts + (slice.valid & 1u << i ? bin : BINS), 1);
      }
    }
    if (++chunk == slice.chunks) break;
  }
  __syncthreads();
}

KW_DEVICE Cut find_cut(Team& team, int own_length) {
  const auto inbox = team.announce(team.add_up_counts(own_length), GROUPS);
  const auto up_to = [&](int rank, int bin) -> int { return reinterpret_cast<const uint16_t*>(inbox[rank])[bin]; };

  int row = 0, earlier = 0, own = 0;
  const auto add_blocks = [&](int bin) {
#pragma unroll
    for (int rank = 0; rank < CLUSTER; rank++) {
      const int some = rank < team.size && bin >= 0 ? up_to(rank, bin) : 0;
      if (rank == team.rank) earlier = row, own = some;
      row += some;
    }
  };
  if (threadIdx.x < GROUPS) add_blocks(8 * threadIdx.x + 7);
  const int group = __syncthreads_count(threadIdx.x < GROUPS && row < K);

  // Every warp looks at that group's bins, and at the one before them in lane 0.
  row = 0;
  add_blocks(8 * group + min(lane_number(), 8) - 1);
  const int last_above = __popc(__ballot_sync(ALL_LANES, row < K)) - 1;
  const auto tally = [&](int up_to_lane) {
    const int above = __shfl_sync(ALL_LANES, up_to_lane, last_above);
    return Tally{above, __shfl_sync(ALL_LANES, up_to_lane, last_above + 1) - above};
  };
  const Tally whole = tally(row);
  if constexpr (CLUSTER == 1) return {8 * group + last_above, whole, {}, whole};
  return {8 * group + last_above, whole, tally(earlier), tally(own)};
}

// The slice holds its last chunk after this.
template <typename Slice, typename Bins>
KW_DEVICE KeyRange find_keys_inside(Team& team, Slice& slice, const Bins& bins, const Cut& cut) {
  const Places places(cut.bin);
  KeyRange keys = {~0u, 0};
#pragma unroll 1
  for (int chunk = 0; chunk < slice.chunks; chunk++) {
    slice.load(chunk);
    float lowest = __uint_as_float(0x7fffffff), highest = lowest;  // fminf and fmaxf pass over NaN
    bool has_nan = false;
#pragma unroll
    for (int i = 0; i < Slice::COUNT; i++) {
      const float score = slice.item(i), place = bins.place(score);
      if ((slice.valid >> i & 1) && place >= places.from && place < places.to)
        lowest = fminf(lowest, score), highest = fmaxf(highest, score), has_nan |= score != score;
    }
    keys.low = min(keys.low, key_of(lowest));
    if (has_nan || highest == highest) keys.high = max(keys.high, has_nan ? ~0u : key_of(highest));
  }
  const auto widest = [](KeyRange some) { return KeyRange{warp_least(some.low), warp_greatest(some.high)}; };
  keys = widest(keys);
  if (lane_number() == 0) team.shared.ranges[threadIdx.x / 32] = keys;
  __syncthreads();
  keys = widest(team.shared.ranges[lane_number() % WARPS]);
  if (team.is_alone()) return keys;

  const auto inbox = team.announce({keys.low, keys.high}, 1);
  __syncthreads();
  const uint4 theirs = inbox[lane_number() % CLUSTER][0];
  return widest({theirs.x, theirs.y});
}

// Sends the first `count` staged positions to the slots from `first_slot` on.
template <typename Output>
KW_DEVICE void deliver_staged(const Shared& shared, int first_slot, int count, Output& output) {
  constexpr int BATCH = cdiv(K, THREADS) < 4 ? cdiv(K, THREADS) : 4;
#pragma unroll 1
  for (int start = threadIdx.x; start < count; start += BATCH * THREADS) {
    int positions[BATCH];
    decltype(output.read(0)) read[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++)
      if (start + i * THREADS < count) read[i] = output.read(positions[i] = shared.staged[start + i * THREADS]);
#pragma unroll
    for (int i = 0; i < BATCH; i++)
      if (start + i * THREADS < count) output.put(first_slot + start + i * THREADS, positions[i], read[i]);
  }
}

// Takes one set bit out of `bits`, and gives its number.
KW_DEVICE int take_bit(uint32_t& bits) {
  const int number = 31 - __clz(bits);
  bits ^= 1u << number;
  return number;
}

// Stages the scores above the cut, and posts those inside it unless it is crowded. Starts from the last chunk, which
// the slice must hold.
template <typename Slice, typename Bins>
KW_DEVICE void sift(Team& team, Slice& slice, const Bins& bins, const Cut& cut) {
  Shared& shared = team.shared;
  const Places places(cut.bin);
  int staged = 0;
#pragma unroll 1
  for (int chunk = slice.chunks - 1; chunk >= 0; chunk--) {
    uint32_t above = 0, inside = 0;
#pragma unroll
    for (int j = Slice::VECTORS - 1; j >= 0; j--) {
      if (!slice.has_vector(j)) continue;
#pragma unroll
      for (int e = PER_VECTOR - 1; e >= 0; e--) {  // shifts the sign of each difference in
        const float place = bins.place(slice.item(j * PER_VECTOR + e));
        above = __funnelshift_l(__float_as_uint(place - places.from), above, 1);
        inside = __funnelshift_l(__float_as_uint(place - places.to), inside, 1);
      }
    }
    above &= slice.valid, inside &= cut.is_crowded() ? 0 : slice.valid & ~above;
    const int own = slice.own_first();
    if (chunk > 0) slice.load(chunk - 1);

    const Sums sums = team.scan(__popc(above));
    for (int* to = shared.staged + staged + sums.before; above; to++) *to = own + Slice::offset(take_bit(above));
    staged += sums.all;
    while (inside) {
      const int position = own + Slice::offset(take_bit(inside));
      const Entry entry = entry_of(slice.row[position], position);
      team.post(CANDIDATES, cut.earlier.inside + atomicAdd(&shared.candidate_count, 1), entry);
    }
  }
  __syncthreads();
}

template <typename Output>
KW_DEVICE void rank_candidates(Team& team, const Cut& cut, Output& output) {
  if (!team.leads() || threadIdx.x >= cut.row.inside) return;
  team.await(CANDIDATES, cut.row.inside);
  const Entry own = team.shared.candidates[threadIdx.x];
  const auto read = output.read(position_of(own));
  int slot = cut.row.above;
#pragma unroll 8
  for (int i = 0; i < cut.row.inside; i++) slot += team.shared.candidates[i] > own;
  if (slot < K) output.put(slot, position_of(own), read);
}

// Every score inside the cut has this key, so the first ones by position are chosen.
template <typename Slice, typename Output>
KW_DEVICE void take_ties(Team& team, const Slice& slice, const Cut& cut, uint32_t key, Output& output) {
  constexpr int RUN = 8;
  const int first_slot = cut.row.above + cut.earlier.inside, wanted = min(K - first_slot, cut.own.inside);
#pragma unroll 1
  for (int start = slice.begin + threadIdx.x * RUN, found = 0; found < wanted; start += THREADS * RUN) {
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

// Narrows a crowded cut, and stages what is above the final one. If that is still crowded, `key` is all that it holds.
template <typename Slice>
KW_DEVICE void narrow(Team& team, Slice& slice, const ValueBins& first_bins, Cut& cut, uint32_t& key) {
  KeyBins bins(find_keys_inside(team, slice, first_bins, cut));
#pragma unroll 1
  for (cut.bin = 1; bins.keys.low != bins.keys.high; cut.bin = 1) {
    slice.load(0);
    count(team.shared, slice, bins);
    cut = find_cut(team, slice.end - slice.begin);
    if (!cut.is_crowded()) break;
    bins = KeyBins(find_keys_inside(team, slice, bins, cut));
  }
  key = bins.keys.low;
  if (!cut.is_crowded() || cut.own.above > 0) sift(team, slice, bins, cut);
}

template <typename Output>
KW_DEVICE void select(Team& team, const Row& row, Output output) {
  Sample sample;
  Slice<ITEMS / PER_VECTOR> slice(row, team.rank, team.size);
  Slice<2> small_slice(row, team.rank, team.size);  // keeps the rare path's code short
  if (threadIdx.x < 32) sample.load(row);
  slice.load(0);
  if (threadIdx.x < 32) {
    const ValueBins bins = sample.bins(row.length);
    if (threadIdx.x == 0) team.shared.bins = bins;
  }
  __syncthreads();

  const ValueBins bins = team.shared.bins;
  count(team.shared, slice, bins);
  Cut cut = find_cut(team, slice.end - slice.begin);
  uint32_t key;
  if (__builtin_expect(cut.is_crowded(), false))
    narrow(team, small_slice, bins, cut, key);
  else
    sift(team, slice, bins, cut);

  deliver_staged(team.shared, cut.earlier.above, cut.own.above, output);
  if (__builtin_expect(cut.is_crowded(), false))
    take_ties(team, slice, cut, key, output);
  else
    rank_candidates(team, cut, output);
}
