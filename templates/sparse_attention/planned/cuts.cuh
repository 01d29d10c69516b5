// Merges the pieces of each list that was cut, in their order.
//
//   block    some rows of the list that one run began and did not end; blockIdx.y is the run
//   thread   EACH vectors of a row, from V::MERGE_DEPTH pieces at a time
#pragma once
#include "../merge.cuh"

template <typename V>
class CutRow {
 public:
  static constexpr int EACH = 8 / V::MERGE_DEPTH, THREADS = VECTORS / EACH;

  // Adds those of the pieces from `first` on that exist.
  KW_DEVICE void add(const uint4* values, const float* logs, int row, int first, int pieces) {
    float log[V::MERGE_DEPTH], most = top;
    uint4 value[V::MERGE_DEPTH][EACH] = {};
#pragma unroll
    for (int i = 0; i < V::MERGE_DEPTH; i++) {
      const int piece = first + i, at = piece_number(blockIdx.y + piece, piece == 0) * V::LIST_ROWS + row;
      log[i] = -KW_INFINITY;
      if (piece >= pieces) continue;
      log[i] = load_global(logs + at * Partials<V>::ROW_FLOATS);
      if (V::HAS_MAX_LOGITS) largest = fmaxf(largest, logs[at * Partials<V>::ROW_FLOATS + 1]);
#pragma unroll
      for (int j = 0; j < EACH; j++) value[i][j] = load_global(values + at * VECTORS + vector(j));
    }
#pragma unroll
    for (float each : log) most = fmaxf(most, each);
    raise_to(most);
#pragma unroll
    for (int i = 0; i < V::MERGE_DEPTH; i++)
      if (log[i] != -KW_INFINITY) add_piece(value[i], exp2_fast(log[i] - top));
  }

  // A whole warp calls this.
  KW_DEVICE void write(const Output<V>& output, int64_t row, bool exists) const {
    const Summary keys = {top + __log2f(total), largest};
    const float scale = (total == 0 ? 0 : __fdividef(1, total)) * output.keys_share((uint32_t)row % V::HEADS, keys.log);
#pragma unroll
    for (int j = 0; j < EACH; j++) {
      const auto pair = [&](int k) { return V::Element::pack(sums[j][k].x * scale, sums[j][k].y * scale); };
      write_pairs_together(output.place(row, vector(j)), {pair(0), pair(1), pair(2), pair(3)}, exists);
    }
    if (exists && vector(0) == 0) output.write_summary(row, keys);
  }

 private:
  static KW_DEVICE int vector(int j) { return j * THREADS + threadIdx.x % THREADS; }

  KW_DEVICE void raise_to(float most) {
    const float decay = merge_weight(top, most);
    top = most;
    total *= decay;
#pragma unroll
    for (auto& four : sums)
#pragma unroll
      for (float2& sum : four) sum = {sum.x * decay, sum.y * decay};
  }

  KW_DEVICE void add_piece(const uint4 (&value)[EACH], float weight) {
    total += weight;
#pragma unroll
    for (int j = 0; j < EACH; j++) {
      const uint32_t pairs[4] = {value[j].x, value[j].y, value[j].z, value[j].w};
#pragma unroll
      for (int k = 0; k < 4; k++) {
        const float2 pair = V::Element::unpack(pairs[k]);
        sums[j][k] = {sums[j][k].x + weight * pair.x, sums[j][k].y + weight * pair.y};
      }
    }
  }

  float top = -KW_INFINITY, largest = -KW_INFINITY, total = 0;
  float2 sums[EACH][4] = {};
};

template <typename V>
KW_DEVICE void merge_cuts(const uint4* values, const float* logs, const Cut* cuts, int tokens,
                          const Output<V>& output) {
  const int row = (blockIdx.x * V::MERGE_THREADS + threadIdx.x) / CutRow<V>::THREADS;

  if (V::OVERLAP != Overlap::early) let_next_kernel_start();
  wait_for_previous_kernel();
  if (V::OVERLAP == Overlap::early) let_next_kernel_start();
  const Cut cut = cuts[blockIdx.y];
  if (cut.pieces == 0) return;
  const bool exists = row < min(V::UNITED, tokens - cut.list * V::UNITED) * V::HEADS;

  CutRow<V> merged;
#pragma unroll 1
  for (int first = 0; exists && first < cut.pieces; first += V::MERGE_DEPTH)
    merged.add(values, logs, row, first, cut.pieces);
  merged.write(output, (int64_t)cut.list * V::LIST_ROWS + row, exists);
}
