// From the splits' results to the output.
#pragma once
#include "launch.cuh"

// VECTORS * MERGE_LANES threads merge one head. The lanes that share a vector take every MERGE_LANES-th split each.
template <typename V>
struct MergeShare {
  static constexpr int ACROSS = 32 / V::MERGE_LANES, THREADS = VECTORS * V::MERGE_LANES;
  const int vector, first_split;

  KW_DEVICE explicit MergeShare(uint32_t thread)
      : vector(thread / 32 * ACROSS + thread % ACROSS), first_split(thread % 32 / ACROSS) {}
  KW_DEVICE const uint4* first_value(const uint4* values) const { return values + first_split * VECTORS + vector; }
  KW_DEVICE const float* first_log(const float* logs) const { return logs + first_split; }

  static KW_DEVICE float largest_among_lanes(float own) {
#pragma unroll
    for (int step = ACROSS; step < 32; step *= 2) own = fmaxf(own, __shfl_xor_sync(ALL_LANES, own, step));
    return own;
  }
};

template <typename V, typename T>
KW_DEVICE T load_partial(const T* from) {
  return V::MERGE == Merge::cluster ? *from : load_global(from);
}

KW_DEVICE float merge_weight(float log, float top) { return log != -KW_INFINITY ? exp2_fast(log - top) : 0; }

// Sums in a fixed order.
template <typename V>
KW_DEVICE void merge_row(const uint4* values, const float* logs, const MergeShare<V>& share, int64_t row,
                         const Output<V>& output) {
  static_assert(!V::HAS_MAX_LOGITS || V::MERGE != Merge::cluster, "a cluster sends only the logs");
  constexpr int LANES = V::MERGE_LANES, DEPTH = cdiv(V::SPLITS, LANES), ACROSS = MergeShare<V>::ACROSS;
  const auto exists = [&](int i) { return (i + 1) * LANES <= V::SPLITS || i * LANES + share.first_split < V::SPLITS; };

  // Reading values before their weight is known waits for memory only once, but reads the empty splits too.
  float log[DEPTH], top = -KW_INFINITY, largest = -KW_INFINITY;
  uint4 value[DEPTH] = {};
#pragma unroll
  for (int i = 0; i < DEPTH; i++) log[i] = exists(i) ? load_partial<V>(logs + i * LANES) : -KW_INFINITY;
#pragma unroll
  for (int i = 0; i < DEPTH; i++)
    if (V::MERGE_LAZILY ? log[i] != -KW_INFINITY : exists(i)) value[i] = load_partial<V>(values + i * LANES * VECTORS);
#pragma unroll
  for (int i = 0; i < DEPTH; i++) {
    top = fmaxf(top, log[i]);
    if (V::HAS_MAX_LOGITS && exists(i)) largest = fmaxf(largest, logs[V::SPLITS + i * LANES]);
  }
  top = share.largest_among_lanes(top);
  if (V::HAS_MAX_LOGITS) largest = share.largest_among_lanes(largest);

  float total = 0;
  float2 sums[4] = {};
#pragma unroll
  for (int i = 0; i < DEPTH; i++) {
    const bool was_written = log[i] != -KW_INFINITY;
    const float weight = merge_weight(log[i], top);
    const uint32_t pairs[4] = {value[i].x, value[i].y, value[i].z, value[i].w};
    total += weight;
#pragma unroll
    for (int j = 0; j < 4; j++) {
      const float2 pair = V::Element::unpack(was_written ? pairs[j] : 0);
      sums[j] = {sums[j].x + weight * pair.x, sums[j].y + weight * pair.y};
    }
  }
#pragma unroll
  for (int step = ACROSS; step < 32; step *= 2) {
    total += __shfl_xor_sync(ALL_LANES, total, step);
#pragma unroll
    for (float2& sum : sums)
      sum = {sum.x + __shfl_xor_sync(ALL_LANES, sum.x, step), sum.y + __shfl_xor_sync(ALL_LANES, sum.y, step)};
  }

  const auto keys = [&] { return Summary{top + __log2f(total), largest}; };
  const float scale = (total == 0 ? 0 : __fdividef(1, total)) * output.keys_share((uint32_t)row % V::HEADS, keys().log);
  const auto pair = [&](int j) { return V::Element::pack(sums[j].x * scale, sums[j].y * scale); };
  if (share.first_split == 0) write_pairs(output.place(row, share.vector), {pair(0), pair(1), pair(2), pair(3)});
  if (share.first_split == 0 && share.vector == 0) output.write_summary(row, keys());
}

// The merge kernel. Every head of every token is merged at once.
template <typename V>
KW_DEVICE void merge_splits(const uint4* partial_values, const float* partial_logs, const Output<V>& output) {
  const int64_t thread = (int64_t)blockIdx.x * V::MERGE_THREADS + threadIdx.x;
  const int64_t row = (uint64_t)thread / MergeShare<V>::THREADS;
  const MergeShare<V> share((uint64_t)thread % MergeShare<V>::THREADS);
  const uint4* values = opaque(share.first_value(partial_values + row * V::SPLITS * VECTORS));
  const float* logs = opaque(share.first_log(partial_logs + row * Partials<V>::ROW_FLOATS));

  if (V::OVERLAP != Overlap::early) let_next_kernel_start();
  wait_for_previous_kernel();
  if (V::OVERLAP == Overlap::early) let_next_kernel_start();
  merge_row(values, logs, share, row, output);
}
