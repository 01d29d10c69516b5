// The leader's sort of the chosen entries, best first: into buckets, and by rank within each. Entries that crowd one
// bucket go through a sorting network instead, whose time depends on nothing.
#pragma once
#include "select.cuh"

constexpr int MOST_IN_BUCKET = 96;
template <typename S>
constexpr int EACH = cdiv(S::K, S::THREADS);

// Calls `visit(i, slot)` for this thread's share of `count` slots.
template <typename S, typename Visit>
KW_DEVICE void for_own_slots(int count, Visit visit) {
#pragma unroll
  for (int i = 0; i < EACH<S>; i++)
    if (i * S::THREADS + threadIdx.x < count) visit(i, i * S::THREADS + threadIdx.x);
}

// Even steps from the best entry to the worst: in value, or in position when all have one value.
template <typename S>
struct Buckets {
  float high, scale;
  bool by_position;

  KW_DEVICE Buckets(Team<S>& team, const Entry (&own)[EACH<S>], int count) {
    KeyRange keys = {~0u, 0};
    int last = 0;
    for_own_slots<S>(count, [&](int i, int) {
      const uint32_t key = own[i] >> 32;
      if (fabsf(score_of(key)) < KW_INFINITY) keys = {min(keys.low, key), max(keys.high, key)};
      last = max(last, position_of(own[i]));
    });
    const uint4 warp = {warp_least(keys.low), warp_greatest(keys.high), (uint32_t)warp_greatest(last)};
    uint4* warps = team.shared.inbox[team.rounds++ % 2][0];
    if (lane_number() == 0) warps[threadIdx.x / 32] = warp;
    __syncthreads();
    const uint4 some = warps[lane_number() % S::WARPS];
    keys = {warp_least(some.x), warp_greatest(some.y)};
    by_position = keys.low == keys.high;
    high = keys.low > keys.high ? 0 : score_of(keys.high);
    const float span = by_position ? warp_greatest(some.z) : high - score_of(keys.low);
    scale = __fdividef(1, fminf(fmaxf(span, 0x1p-100f), 0x1p100f));
  }

  // A better entry is never in a later bucket.
  KW_DEVICE int of(Entry entry) const {
    const float score = score_of(entry >> 32);
    const float distance = by_position && score == high ? position_of(entry) : high - score;
    // floor(fraction * BINS), as the bits of a subnormal product. Saturating sends NaN to 0, where it belongs.
    return min(__float_as_int(__fmul_rz(__saturatef(distance * scale), __int_as_float(S::BINS))), S::BINS - 1);
  }
};

template <typename S>
KW_DEVICE void sort_by_network(Entry* entries, int count) {
  static_assert(!(S::SORT_SLOTS & (S::SORT_SLOTS - 1)), "the network sorts a power of two");
  for (int slot = count + threadIdx.x; slot < S::SORT_SLOTS; slot += S::THREADS) entries[slot] = 0;
  __syncthreads();
#pragma unroll 1
  for (int run = 2; run < 2 * count; run *= 2) {
#pragma unroll 1
    for (int gap = run / 2; gap > 0; gap /= 2) {
#pragma unroll
      for (int i = 0; i < cdiv(S::SORT_SLOTS / 2, S::THREADS); i++) {
        const int pair = i * S::THREADS + threadIdx.x, left = pair + (pair & -gap);
        const int right = gap == run / 2 ? left ^ (run - 1) : left + gap;
        if (right >= S::SORT_SLOTS) continue;
        const Entry a = entries[left], b = entries[right];
        if (a < b) entries[left] = b, entries[right] = a;
      }
      __syncthreads();
    }
  }
}

// Puts the first `count` of shared.chosen to the output in order. The histogram is empty.
template <typename S, typename Output>
KW_DEVICE void sort(Team<S>& team, int count, Output output) {
  Shared<S>& shared = team.shared;
  Entry own[EACH<S>];
  int bucket[EACH<S>], arrival[EACH<S>];
  decltype(output.read(0)) read[EACH<S>];
  bool crowded = false;

  for_own_slots<S>(count, [&](int i, int slot) { own[i] = shared.chosen[slot]; });
  const Buckets<S> buckets(team, own, count);
  for_own_slots<S>(count, [&](int i, int) {
    bucket[i] = buckets.of(own[i]);
    arrival[i] = atomicAdd(reinterpret_cast<int*>(shared.counts) + bucket[i], 1);
  });
  for_own_slots<S>(count, [&](int i, int) { crowded |= arrival[i] >= MOST_IN_BUCKET; });
  crowded = __syncthreads_or(crowded);

  uint4* groups = shared.inbox[team.rounds % 2][0];
  const uint16_t* ends = reinterpret_cast<const uint16_t*>(groups);
  if (crowded) {
    sort_by_network<S>(shared.chosen, count);
  } else {
    team.add_up_counts([&](const Running& running) { groups[threadIdx.x] = running.packed(); });
    __syncthreads();
    for_own_slots<S>(count, [&](int i, int) { shared.chosen[ends[bucket[i]] - 1 - arrival[i]] = own[i]; });
    __syncthreads();
  }

  // Neighbouring threads now hold neighbouring entries, so their stores nearly coalesce.
  for_own_slots<S>(count, [&](int i, int slot) { read[i] = output.read(position_of(own[i] = shared.chosen[slot])); });
  for_own_slots<S>(count, [&](int i, int slot) {
    if (!crowded) {
      const int in = buckets.of(own[i]), end = ends[in];
      slot = in > 0 ? ends[in - 1] : 0;
#pragma unroll 2
      for (int other = slot; other < end; other++) slot += shared.chosen[other] > own[i];
    }
    output.put(slot, position_of(own[i]), read[i]);
  });
}
