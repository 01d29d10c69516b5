// The best K scores of each row, with their positions. docs/selection.md gives the meaning, and select.cuh the method.
#include "scores.cuh"

using Scores = ${c.scores};
constexpr int K = ${s.k}, THREADS = ${v.threads}, ITEMS = ${v.items}, CLUSTER = ${v.cluster}, BINS = ${v.bins};
constexpr int SORT_SLOTS = ${c.sort_slots};
constexpr bool HAS_LENGTHS = ${s.lengths}, SORTED = ${s.sorted};

#include "select.cuh"
#include "sort.cuh"

static_assert(sizeof(Shared) <= ${c.select_smem_bytes}, "the script must allow for all of Shared");

// Values are copied from the row, so that each keeps its bits.
struct ToCaller {
  const Bits* row;
  Bits* values;
  int* indices;

  KW_DEVICE Bits read(int position) const { return row[position]; }
  KW_DEVICE void put(int slot, int position, Bits value) const { values[slot] = value, indices[slot] = position; }
};

struct ToLeader {
  Team& team;
  Row row;

  KW_DEVICE float read(int position) const { return row[position]; }
  KW_DEVICE void put(int slot, int position, float score) const { team.post(CHOSEN, slot, entry_of(score, position)); }
};

template <typename Output>
KW_DEVICE void choose(Team& team, const Row& row, Output output) {
  if (row.length > K) return select(team, row, output);
  decltype(output.read(0)) read[EACH];
  for_own_slots(row.length, [&](int i, int position) { read[i] = output.read(position); });
  for_own_slots(row.length, [&](int i, int position) { output.put(position, position, read[i]); });
}

extern "C" __global__ void __launch_bounds__(THREADS, ${c.least_blocks})
    topk(const Bits* scores, int64_t scores_row, int cols, const int* lengths, Bits* values, int* indices) {
  Team team(dynamic_shared<Shared>());
  const int64_t number = blockIdx.x / CLUSTER;
  const ToCaller caller = {scores + number * scores_row, values + number * K, indices + number * K};

  wait_for_previous_kernel();
  if (${v.overlap == "early"}) let_next_kernel_start();
  const Row row = {caller.row, HAS_LENGTHS ? min(max(lengths[number], 0), cols) : cols, cols};
  if (!team.join(row.length)) return;
  if (row.length < K)
    for_own_slots(K, [&](int, int slot) {
      if (slot >= row.length) caller.put(slot, -1, Scores::MINUS_INFINITY);
    });

  if constexpr (SORTED) {
    choose(team, row, ToLeader{team, row});
    if (!team.leads()) return;
    __syncthreads();
    team.await(CHOSEN, K);
    sort(team, min(row.length, K), caller);
  } else {
    choose(team, row, caller);
  }
}
