// From the splits' results to the output.
//
// A split's values stay in the order that the lanes hold them, so that each lane moves whole vectors: of every 32
// columns, vector t holds pairs t, t + 4, t + 8 and t + 12. A split with no weight need write only its log-sum-exp, -inf.
#pragma once

struct Output {
  uint32_t* pairs;
  float* lse;

  KW_DEVICE void write_log(int64_t row, float log2_total) const {
    lse[row] = NATURAL_LOG ? log2_total * LN_2 : log2_total;
  }

  // Where a vector's first pair goes. The vector 4 further on is 16 pairs further on.
  KW_DEVICE uint32_t* place(int64_t row, int vector) const {
    return opaque(pairs + row * (LATENT / 2) + vector / 4 * 16 + vector % 4);
  }

  static KW_DEVICE void write_pairs(uint32_t* to, const uint4& values) {
    store_global(to, values.x), store_global(to + 4, values.y), store_global(to + 8, values.z),
        store_global(to + 12, values.w);
  }

  // The same by a whole warp, which first trades pairs so that each lane stores one piece. It is for long results.
  static KW_DEVICE void write_pairs_together(uint32_t* to, uint4 v, bool wanted) {
    const auto trade = [](uint32_t& kept_by_low, uint32_t& kept_by_high, int distance) {
      const bool is_high = threadIdx.x & distance;
      const uint32_t got = __shfl_xor_sync(ALL_LANES, is_high ? kept_by_low : kept_by_high, distance);
      kept_by_low = is_high ? got : kept_by_low, kept_by_high = is_high ? kept_by_high : got;
    };
    trade(v.x, v.y, 1), trade(v.z, v.w, 1), trade(v.x, v.z, 2), trade(v.y, v.w, 2);
    if (wanted) store_global(reinterpret_cast<uint4*>(to + 3 * (threadIdx.x % 4)), v);
  }
};

// What the splits leave for the merge kernel.
struct Partials {
  uint4* values;
  float* logs;

  KW_DEVICE void write_log(const Place& at, int head, float log) const { logs[at.row(head) * SPLITS + at.split] = log; }

  // For a lane's first head.
  KW_DEVICE uint4* place(const Place& at, int vector) const {
    return opaque(values + (at.row(at.head(0)) * SPLITS + at.split) * VECTORS + vector);
  }

  static KW_DEVICE void write(uint4* first, int half, int vectors_on, const uint4& pairs) {
    store_global(first + half * 8 * SPLITS * VECTORS + vectors_on, pairs);
  }
};

// VECTORS * MERGE_LANES threads merge one head. The lanes that share a vector take every MERGE_LANES-th split each.
struct MergeShare {
  static constexpr int ACROSS = 32 / MERGE_LANES;
  const int vector, first_split;

  KW_DEVICE explicit MergeShare(uint32_t thread)
      : vector(thread / 32 * ACROSS + thread % ACROSS), first_split(thread % 32 / ACROSS) {}
  KW_DEVICE const uint4* first_value(const uint4* values) const { return values + first_split * VECTORS + vector; }
  KW_DEVICE const float* first_log(const float* logs) const { return logs + first_split; }
};

template <typename T>
KW_DEVICE T load_partial(const T* from) {
  return MERGE == Merge::cluster ? *from : load_global(from);
}

KW_DEVICE float merge_weight(float log, float top) { return log != -KW_INFINITY ? exp2_fast(log - top) : 0; }

// Sums in a fixed order.
KW_DEVICE void merge_row(const uint4* values, const float* logs, const MergeShare& share, int64_t row,
                         const Output& output) {
  constexpr int DEPTH = cdiv(SPLITS, MERGE_LANES), ACROSS = MergeShare::ACROSS;
  const auto exists = [&](int i) {
    return (i + 1) * MERGE_LANES <= SPLITS || i * MERGE_LANES + share.first_split < SPLITS;
  };

  // Reading values before their weight is known waits for memory only once, but reads the empty splits too.
  float log[DEPTH], top = -KW_INFINITY;
  uint4 value[DEPTH] = {};
#pragma unroll
  for (int i = 0; i < DEPTH; i++) log[i] = exists(i) ? load_partial(logs + i * MERGE_LANES) : -KW_INFINITY;
#pragma unroll
  for (int i = 0; i < DEPTH; i++)
    if (MERGE_LAZILY ? log[i] != -KW_INFINITY : exists(i)) value[i] = load_partial(values + i * MERGE_LANES * VECTORS);
#pragma unroll
  for (float one : log) top = fmaxf(top, one);
#pragma unroll
  for (int step = ACROSS; step < 32; step *= 2) top = fmaxf(top, __shfl_xor_sync(ALL_LANES, top, step));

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
  if (share.first_split == 0)
    Output::write_pairs(output.place(row, share.vector), {pair(0), pair(1), pair(2), pair(3)});
  if (share.first_split == 0 && share.vector == 0) output.write_log(row, top + __log2f(total));
}
