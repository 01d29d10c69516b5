// The best k scores of each row, with their positions. docs/selection.md gives the meaning, and select.cuh the method.
#include "select.cuh"
#include "sort.cuh"

using Scores = ${c.scores};
using S = Sizes<Scores, ${c.most_k}, ${v.threads}, ${v.items}, ${v.cluster}, ${v.bins}, ${c.sort_slots}>;
using Bits = S::Bits;
using Row = S::Row;
constexpr bool HAS_LENGTHS = ${s.lengths}, HAS_STARTS = ${c.starts}, HAS_VALUES = ${c.values}, SORTED = ${s.sorted};
static_assert(sizeof(Shared<S>) <= ${c.select_smem_bytes}, "the script must allow for all of Shared");

// Values are copied from the row, so that each keeps its bits.
struct ToCaller {
  const Bits* row;
  Bits* values;
  int* indices;

  KW_DEVICE Bits read(int position) const { return HAS_VALUES ? row[position] : 0; }
  KW_DEVICE void put(int slot, int position, Bits value) const {
    if (HAS_VALUES) values[slot] = value;
    indices[slot] = position;
  }
};

struct ToLeader {
  Team<S>& team;
  Row row;

  KW_DEVICE float read(int position) const { return row[position]; }
  KW_DEVICE void put(int slot, int position, float score) const { team.post(CHOSEN, slot, entry_of(score, position)); }
};

// For a row no longer than k.
template <typename Output>
KW_DEVICE void take_all(const Row& row, int k, const ToCaller& caller, const Output& output) {
  decltype(output.read(0)) read[EACH<S>];
  for_own_slots<S>(row.length, [&](int i, int position) { read[i] = output.read(position); });
#pragma unroll 1
  for (int slot = row.length + threadIdx.x; slot < k; slot += S::THREADS) caller.put(slot, -1, Scores::MINUS_INFINITY);
  for_own_slots<S>(row.length, [&](int i, int position) { output.put(position, position, read[i]); });
}

template <typename Output>
KW_DEVICE void choose(Team<S>& team, const Row& row, int k, const ToCaller& caller, const Output& output) {
  if (row.length > k)
    select(team, row, output, k);
  else
    take_all(row, k, caller, output);
}

extern "C" __global__ void __launch_bounds__(S::THREADS, ${c.least_blocks})
    topk(const Bits* scores, int64_t scores_row, int cols, const int* lengths, const int* starts, int wanted,
         Bits* values, int* indices) {
  const int k = ${c.is_k_fixed} ? S::K : wanted;
  const int64_t number = blockIdx.x / S::CLUSTER;
  const Bits* own_scores = scores + number * scores_row;
  Team<S> team(dynamic_shared<Shared<S>>());

  wait_for_previous_kernel();
  if (${v.overlap == "early"}) let_next_kernel_start();
  const int start = HAS_STARTS ? min(max(starts[number], 0), cols) : 0;
  const Row row = {own_scores + start, HAS_LENGTHS ? min(max(lengths[number], 0), cols - start) : cols - start};
  const ToCaller caller = {row.data, values + number * k, indices + number * k};
  if (!team.join(row.length, k)) return;

  if constexpr (SORTED) {
    choose(team, row, k, caller, ToLeader{team, row});
    if (!team.leads()) return;
    __syncthreads();
    team.await(CHOSEN, k);
    sort(team, min(row.length, k), caller);
  } else {
    choose(team, row, k, caller, caller);
  }
}
