// Parts a slice at the cut: scores above it are staged and delivered, and those inside it are ranked by the leader.
#pragma once
#include "cut.cuh"

// A bit for each of a thread's items.
struct Sides {
  uint32_t above, inside;
};

template <typename S, int ITEMS>
KW_DEVICE Sides find_sides(Slice<S, ITEMS>& slice, uint32_t cut_grade) {
  // Sixteen items to a word: the even ones at their own bits of its low half, and the odd ones of its high half.
  uint32_t above[2] = {}, reached[2] = {};
  slice.for_pairs([&](int i) {
    const uint32_t bits = 0x20001u << i % 16;
    above[i / 16] |= halves_at_least(slice.word(i), (cut_grade + 1) * BOTH_HALVES) & bits;
    reached[i / 16] |= halves_at_least(slice.word(i), cut_grade * BOTH_HALVES) & bits;
  });
  const auto join = [](const uint32_t(&words)[2]) {
    return __byte_perm(words[0], words[1], 0x5410) | __byte_perm(words[0], words[1], 0x7632);
  };
  return {join(above), join(reached) & ~join(above)};
}

// Takes one set bit out of `bits`, and gives its number.
KW_DEVICE int take_bit(uint32_t& bits) {
  const int number = 31 - __clz(bits);
  bits ^= 1u << number;
  return number;
}

// Writes the positions of a thread's chosen items. Where many are, testing every item is quicker than seeking them.
template <typename Slice>
KW_DEVICE void write_positions(int* to, int own_first, uint32_t chosen, bool is_dense) {
  if (!is_dense) {
    while (chosen) *to++ = own_first + Slice::offset(take_bit(chosen));
    return;
  }
#pragma unroll
  for (int i = 0; i < Slice::ITEMS; i++) {
    if (i % 8 == 0 && i > 0 && !__any_sync(ALL_LANES, chosen >> i)) break;
    if (chosen >> i & 1) *to++ = own_first + Slice::offset(i);
  }
}

// Stages the scores above the cut, and posts those inside it unless it is crowded. Starts from the last chunk, whose
// grades the slice must hold.
template <typename S, int ITEMS, typename Bins>
KW_DEVICE void sift(Team<S>& team, Slice<S, ITEMS>& slice, const Bins& bins, const Cut& cut, bool is_dense) {
  const uint32_t cut_grade = BEST_GRADE<S> - cut.bin, loose_grade = slice.loose_grade(bins);
  const auto post = [&](int position) {
    const Entry entry = entry_of(slice.row[position], position);
    team.post(CANDIDATES, cut.earlier.inside + atomicInc(&team.shared.candidate_count, MOST_CANDIDATES), entry);
  };
  if (loose_grade == cut_grade && !cut.is_crowded()) post(slice.loose_position);

  int stages_loose = loose_grade > cut_grade;
  int* staged = team.shared.staged;
#pragma unroll 1
  for (int chunk = slice.last_chunk;; chunk--) {
    Sides sides = find_sides(slice, cut_grade);
    const int own_first = slice.own_first();
    while (sides.inside && !cut.is_crowded()) post(own_first + slice.offset(take_bit(sides.inside)));
    if (chunk > 0) slice.template load<true>(chunk - 1);

    const Sums sums = team.scan(stages_loose + __popc(sides.above));
    if (stages_loose) staged[sums.before] = slice.loose_position;
    write_positions<Slice<S, ITEMS>>(staged + sums.before + stages_loose, own_first, sides.above, is_dense);
    if (chunk == 0) break;

    stages_loose = 0;
    staged += sums.all;
#pragma unroll
    for (int i = 0; i < ITEMS; i += 2) slice.grade_pair(bins, i);
  }
  __syncthreads();
}

// Sends the first `count` staged positions to the slots from `first_slot` on.
template <typename S, typename Output>
KW_DEVICE void deliver_staged(const Shared<S>& shared, int first_slot, int count, Output& output) {
  constexpr int BATCH = cdiv(S::K, S::THREADS) < 4 ? cdiv(S::K, S::THREADS) : 4;
#pragma unroll 1
  for (int start = threadIdx.x; start < count; start += BATCH * S::THREADS) {
    int positions[BATCH];
    decltype(output.read(0)) read[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
      if (start + i * S::THREADS >= count) continue;
      positions[i] = shared.staged[start + i * S::THREADS];
      read[i] = output.read(positions[i]);
    }
#pragma unroll
    for (int i = 0; i < BATCH; i++)
      if (start + i * S::THREADS < count) output.put(first_slot + start + i * S::THREADS, positions[i], read[i]);
  }
}

// A few lanes count the candidates that are better than one.
template <typename S, typename Output>
KW_DEVICE void rank_candidates(Team<S>& team, const Cut& cut, int k, Output& output) {
  constexpr int LANES = 4;
  const int count = cut.row.inside, first = warp_number() * (32 / LANES);
  if (!team.leads() || first >= count) return;
  team.await(CANDIDATES, count);
#pragma unroll 1
  for (int start = first; start < count; start += S::THREADS / LANES) {
    const int number = start + lane_number() / LANES;
    const Entry own = team.shared.candidates[min(number, count - 1)];
    const auto read = output.read(position_of(own));
    int better = 0;
#pragma unroll 1
    for (int batch = lane_number() % LANES; batch < count; batch += 8 * LANES) {
#pragma unroll
      for (int other = batch; other < batch + 8 * LANES; other += LANES)
        if (other < count) better += team.shared.candidates[other] > own;
    }
#pragma unroll
    for (int distance = 1; distance < LANES; distance *= 2) better += __shfl_xor_sync(ALL_LANES, better, distance);
    const int slot = cut.row.above + better;
    if (lane_number() % LANES == 0 && number < count && slot < k) output.put(slot, position_of(own), read);
  }
}
