// From the splits' results to the output.
//
// A split's values stay in the order that the lanes hold them, so that each lane moves whole vectors: of every 32
// columns, vector t holds pairs t, t + 4, t + 8 and t + 12. A split with no weight writes only its log-sum-exp, -inf.
#pragma once

struct Output {
  uint32_t* pairs;
  float* lse;

  KW_DEVICE void write_log(int64_t row, float log2_total) const {
    lse[row] = NATURAL_LOG ? log2_total * LN_2 : log2_total;
  }

  KW_DEVICE void write_pairs(int64_t row, int vector, const uint4& values) const {
    uint32_t* first = pairs + row * (LATENT / 2) + vector / 4 * 16 + vector % 4;
    first[0] = values.x, first[4] = values.y, first[8] = values.z, first[12] = values.w;
  }
};

// Merges one head's splits, in a fixed order. VECTORS * MERGE_LANES threads take part, MERGE_LANES to a vector.
KW_DEVICE void merge_row(const uint4* values, const float* logs, int thread, int64_t row, const Output& output) {
  constexpr int DEPTH = cdiv(SPLITS, MERGE_LANES), ACROSS = 32 / MERGE_LANES;
  const int vector = thread / 32 * ACROSS + thread % ACROSS, first = thread % 32 / ACROSS;

  // Values are read before their weight is known, to wait for memory only once.
  float log[DEPTH], top = -KW_INFINITY;
  uint4 value[DEPTH] = {};
#pragma unroll
  for (int i = 0; i < DEPTH; i++) {
    const int split = i * MERGE_LANES + first;
    log[i] = split < SPLITS ? logs[split] : -KW_INFINITY;
    if (split < SPLITS) value[i] = values[split * VECTORS + vector];
  }
#pragma unroll
  for (float one : log) top = fmaxf(top, one);
#pragma unroll
  for (int step = ACROSS; step < 32; step *= 2) top = fmaxf(top, __shfl_xor_sync(ALL_LANES, top, step));

  float total = 0;
  float2 sums[4] = {};
#pragma unroll
  for (int i = 0; i < DEPTH; i++) {
    const bool was_written = log[i] != -KW_INFINITY;
    const float weight = was_written ? exp2_fast(log[i] - top) : 0;
    const uint32_t pairs[4] = {value[i].x, value[i].y, value[i].z, value[i].w};
    total += weight;
#pragma unroll
    for (int j = 0; j < 4; j++) {
      const float2 pair = Element::unpack(was_written ? pairs[j] : 0);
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

  const float scale = total == 0 ? 0 : __fdividef(1, total);
  const auto pair = [&](int j) { return Element::pack(sums[j].x * scale, sums[j].y * scale); };
  if (first == 0) output.write_pairs(row, vector, {pair(0), pair(1), pair(2), pair(3)});
  if (thread == 0) output.write_log(row, top + __log2f(total));
}

KW_DEVICE void write_whole(const Running& running, const Place& at, const Output& output) {
  running.finish(
      at, true, [&](int head, float log) { output.write_log(at.row(head), log); },
      [&](int head, int vector, const uint4& pairs) { output.write_pairs(at.row(head), vector, pairs); });
}

KW_DEVICE void write_split(const Running& running, bool has_weight, const Place& at, uint4* values, float* logs) {
  const auto place = [&](int head) { return at.row(head) * SPLITS + at.split; };
  running.finish(
      at, has_weight, [&](int head, float log) { logs[place(head)] = log; },
      [&](int head, int vector, const uint4& pairs) { values[place(head) * VECTORS + vector] = pairs; });
}

// Each block pushes each head to the block that owns it. After one barrier, no block needs another's memory.
KW_DEVICE void merge_in_cluster(Shared& shared, const Running& running, bool has_weight, const Place& at,
                                const Output& output) {
  const auto owner = [&](int head) { return in_cluster_block(&shared, head % 16 % SPLITS); };
  const auto place = [&](int head) { return head % 16 / SPLITS * SPLITS + at.split; };
  cluster_wait();
  running.finish(
      at, has_weight, [&](int head, float log) { owner(head)->inbox_logs[place(head)] = log; },
      [&](int head, int vector, const uint4& pairs) { owner(head)->inbox_values[place(head)][vector] = pairs; });
  cluster_arrive();
  cluster_wait();

  constexpr int ROW_THREADS = VECTORS * MERGE_LANES;
#pragma unroll
  for (int first = 0; first < OWNED_HEADS * ROW_THREADS; first += THREADS) {
    const int owned = (first + threadIdx.x) / ROW_THREADS, in_block = owned * SPLITS + at.split;
    if (in_block < BLOCK_HEADS && at.first_head + in_block < HEADS)
      merge_row(shared.inbox_values[owned * SPLITS], shared.inbox_logs + owned * SPLITS,
                (first + threadIdx.x) % ROW_THREADS, at.row(at.first_head + in_block), output);
  }
}
