// Scores a group's queries against a range of its keys: the sum over heads of weight * relu(q . key).
//
//   block      the group's queries and weights, in shared memory, as panels of up to 64 heads
//   warpgroup  a step of positions at a time. Its keys stay in registers while every panel is multiplied with them
//   warp       TILES times 16 consecutive keys of the step. They are the rows of the multiply, and heads its columns
//   lane       4g + t holds keys g and g + 8 of each tile, and columns 8n + 2t and 8n + 2t + 1
//
// Heads 8n + 2p and 8n + 2p + 1 are *part* p of a query. A score is the same operations in the same order wherever its
// key and its query lie, and no parameter changes them: four multiplies of 32 values for each dot; each part's heads in
// ascending order; (p0 + p1) + (p2 + p3); then the scale.
//
// With heads in their own order, lane t sums part t, and the lanes then exchange their sums. A *quad* of four queries
// needs no exchange: its columns are ordered so that lane t gets every head of query t, one part after another.
#pragma once
#include "common/fp8.cuh"
#include "groups.cuh"
#include "key_queue.cuh"

// A panel's place in shared memory.
struct Panel {
  uint32_t address;
  uint32_t weights;  // this lane's first

  KW_DEVICE void advance(uint32_t columns) {
    address += columns * KEY_BYTES;
    weights += columns * sizeof(float);
  }

  // For fragments 2i and 2i + 1.
  KW_DEVICE float4 four_weights(int i) const { return load_shared_floats(weights + 64 * i); }
};

// The two kinds of multiply round differently, so USE_WGMMA follows the GPU and is never a parameter.
template <bool USE_WGMMA, int TILES, int FRAGMENTS>
KW_DEVICE void multiply_panel(float4 (&dots)[TILES][FRAGMENTS], const Keys<TILES>& keys, const Panel& panel) {
  if constexpr (USE_WGMMA) {
    const uint64_t operand = describe_operand(panel.address);
    multiplies_begin();
#pragma unroll
    for (int tile = 0; tile < TILES; tile++) {
      multiply_e4m3<false>(dots[tile], keys.codes[tile][0], operand);
#pragma unroll
      for (int slice = 1; slice < SLICES; slice++)
        multiply_e4m3<true>(dots[tile], keys.codes[tile][slice], operand + 2 * slice);
    }
    multiplies_commit();
    multiplies_wait<0>();
#pragma unroll
    for (int tile = 0; tile < TILES; tile++) pin(dots[tile]);
  } else {
    // Each register of four e4m3 becomes two of Float16. That reorders the columns of both sides alike.
    const auto low = [](uint32_t four) { return E4M3::widen(four); };
    const auto high = [](uint32_t four) { return E4M3::widen(four >> 16); };
#pragma unroll
    for (int slice = 0; slice < SLICES; slice++)
#pragma unroll
      for (int n = 0; n < FRAGMENTS; n += 2) {
        const uint4 q = load_matrices(panel.address + 8 * n * KEY_BYTES + fragment_offset(slice));
#pragma unroll
        for (int tile = 0; tile < TILES; tile++) {
          const uint4& k = keys.codes[tile][slice];
          const uint4 left = {low(k.x), low(k.y), high(k.x), high(k.y)};
          const uint4 right = {low(k.z), low(k.w), high(k.z), high(k.w)};
          if (slice == 0) dots[tile][n] = dots[tile][n + 1] = {};
          Float16::mma(dots[tile][n], left, low(q.x), high(q.x));
          Float16::mma(dots[tile][n + 1], left, low(q.y), high(q.y));
          Float16::mma(dots[tile][n], right, low(q.z), high(q.z));
          Float16::mma(dots[tile][n + 1], right, low(q.w), high(q.w));
        }
      }
  }
}

// Exactly. Unlike fmaxf it keeps NaN, and it runs at the full rate.
KW_DEVICE float twice_relu(float x) { return __fadd_rn(x, fabsf(x)); }

// A lane's sums for its keys: g and g + 8 of each tile in turn.
template <int TILES>
struct KeySums {
  float of[2 * TILES];

  KW_DEVICE KeySums operator+(KeySums other) const {
#pragma unroll
    for (int key = 0; key < 2 * TILES; key++) other.of[key] = __fadd_rn(of[key], other.of[key]);
    return other;
  }
};

// Over one part, whose heads are in the fragments from `first` on. weights(i) gives the lane's weights for fragments 2i
// and 2i + 1.
template <int HEADS, int TILES, int FRAGMENTS, typename Weights>
KW_DEVICE KeySums<TILES> sum_part(const float4 (&dots)[TILES][FRAGMENTS], int first, Weights weights) {
  KeySums<TILES> sums = {};
  const auto add_heads = [&](int n, float even_weight, float odd_weight) {
#pragma unroll
    for (int key = 0; key < 2 * TILES; key++) {
      const float4& four = dots[key / 2][n];
      sums.of[key] = __fmaf_rn(even_weight, twice_relu(key % 2 ? four.z : four.x), sums.of[key]);
      sums.of[key] = __fmaf_rn(odd_weight, twice_relu(key % 2 ? four.w : four.y), sums.of[key]);
    }
  };
#pragma unroll
  for (int n = first; n < first + HEADS / 8; n += 2) {
    const float4 four = weights(n / 2);
    add_heads(n, four.x, four.y);
    add_heads(n + 1, four.z, four.w);
  }
  return sums;
}

// Two lanes that differ in `bit` each have a part of two sums. The one without the bit gets the first sum.
KW_DEVICE float exchange_parts(float first, float second, int bit) {
  const bool has_bit = threadIdx.x & bit;
  return __fadd_rn(has_bit ? second : first, __shfl_xor_sync(ALL_LANES, has_bit ? first : second, bit));
}

// From four lanes' parts of a query, the whole sum for this lane's own key.
template <int TILES>
KW_DEVICE float join_parts(const KeySums<TILES>& part) {
  float halves[TILES];
#pragma unroll
  for (int tile = 0; tile < TILES; tile++) halves[tile] = exchange_parts(part.of[2 * tile], part.of[2 * tile + 1], 1);
  return exchange_parts(halves[0], halves[TILES - 1], 2);
}

template <typename Batch_, bool USE_WGMMA, int WARPGROUPS, int MOST_QUERIES_, int TILES, int STAGES, bool EVICT_FIRST>
struct ScorerOf {
  using Batch = Batch_;
  static constexpr int HEADS = Batch::HEADS, MOST_QUERIES = MOST_QUERIES_, THREADS = 128 * WARPGROUPS;
  static constexpr int STEP = 64 * TILES, ROUND = STEP * WARPGROUPS;  // positions
  static constexpr int PANEL_QUERIES = MOST_QUERIES > 1 ? 64 / HEADS : 1, PANEL_HEADS = PANEL_QUERIES * HEADS;
  static constexpr bool KEEPS_WEIGHTS = MOST_QUERIES == 1 && TILES == 1;  // in registers
  static constexpr bool HAS_QUADS = USE_WGMMA && MOST_QUERIES >= 4 && TILES == 2;
  static_assert(TILES <= 2 && MOST_QUERIES % PANEL_QUERIES == 0);
  using Queue = KeyQueue<Batch, TILES, STAGES, ROUND, EVICT_FIRST>;

  struct Shared {
    uint8_t queries[MOST_QUERIES * HEADS * KEY_BYTES];
    typename Queue::Codes codes[4 * WARPGROUPS];
    typename Queue::Scales scales[4 * WARPGROUPS];
    float weights[MOST_QUERIES * HEADS];  // each 16 in the order that gives lane t its four in one load
  };

  static KW_DEVICE int steps(const Group& group) { return (group.length + STEP - 1u) / STEP; }
  static KW_DEVICE int panels(const Group& group) { return (group.queries + PANEL_QUERIES - 1u) / PANEL_QUERIES; }

  // By the whole block, with nothing in `shared` still in use. Query i's row of scores is `scores + i * stride`.
  static KW_DEVICE void score(Shared& shared, const Batch& batch, const Group& group, int first_step, int step_count,
                              float* scores, uint32_t stride) {
    const int warp = uniform(warp_number()), first = first_step * STEP + warp * Queue::RUN;
    const int count = (step_count + WARPGROUPS - 1u - warp / 4) / WARPGROUPS;
    Queue queue(shared.codes[warp], shared.scales[warp], batch, group.source, first, count);
    copy_queries(shared, batch, group);
    queue.fill();
    copy_wait<STAGES>();
    if constexpr (USE_WGMMA) publish_operand();
    __syncthreads();

    const Panel first_panel = {shared_address(shared.queries),
                               in_register(shared_address(shared.weights) + threadIdx.x % 4 * 16)};
    float4 kept_weights[HEADS / 16];
    Dots dots = {};
    if constexpr (KEEPS_WEIGHTS)
#pragma unroll
      for (int i = 0; i < HEADS / 16; i++) kept_weights[i] = first_panel.four_weights(i);

#pragma unroll 1
    for (int step = 0, position = first + lane_number() / 4; step < count; step++, position += ROUND) {
      Keys<TILES> keys;
      queue.take(keys);
      const int own_position = position + Keys<TILES>::own() / 8 * 8;
      int end = group.length;
      if (__builtin_expect(keys.is_missing, false)) {
#pragma unroll 1
        for (int query = 0; query < group.queries; query++)
          store_global_if(keys.has_own() && own_position < end, scores + own_position + query * stride, -KW_INFINITY);
        end = 0;
      }

      Panel panel = first_panel;
      int query = 0;
#pragma unroll 1
      for (; query < in_quads(group); query += 4) {
        const KeySums<TILES> sums = sum_quad(dots, keys, panel);
        float* to = opaque(scores + ((query + threadIdx.x % 4) * stride + position));
#pragma unroll
        for (int key = 0; key < 2 * TILES; key++)  // a row has room for whole pages
          store_global_if(position + (Batch::PAGED ? 0 : 8 * key) < end, to + 8 * key,
                          __fmul_rn(sums.of[key], keys.scale_of(key)));
      }
#pragma unroll 1
      for (; query < (MOST_QUERIES == 1 ? 1 : group.queries); panel.advance(PANEL_HEADS)) {
        multiply_panel<USE_WGMMA>(dots, keys, panel);
        const auto weights = [&](int i) { return KEEPS_WEIGHTS ? kept_weights[i] : panel.four_weights(i); };
#pragma unroll
        for (int i = 0; i < PANEL_QUERIES; i++, query++)
          store_global_if(keys.has_own() && own_position < end && (i == 0 || query < group.queries),
                          scores + (query * stride + own_position),
                          __fmul_rn(join_parts(sum_part<HEADS>(dots, i * HEADS / 8, weights)), keys.scale));
      }
    }
  }

 private:
  using Dots = float4[TILES][PANEL_HEADS / 8];

  static KW_DEVICE int in_quads(const Group& group) { return HAS_QUADS ? group.queries / 4u * 4 : 0; }

  // Where a quad keeps its head number `head`, counted over all four queries. It only moves the number's bits about.
  static KW_DEVICE uint32_t quad_column(uint32_t head) {
    return head % 8 / 2 * HEADS + head % HEADS / 8 * 8 + head / HEADS * 2 + head % 2;
  }

  // Moves `panel` past the quad.
  static KW_DEVICE KeySums<TILES> sum_quad(Dots& dots, const Keys<TILES>& keys, Panel& panel) {
    KeySums<TILES> halves[2];
#pragma unroll
    for (int part = 0; part < 4; part++) {
      const int first = part * HEADS % PANEL_HEADS / 8;
      if (first == 0) multiply_panel<USE_WGMMA>(dots, keys, panel);
      const KeySums<TILES> sums = sum_part<HEADS>(dots, first, [&](int i) { return panel.four_weights(i); });
      halves[part / 2] = part % 2 ? halves[part / 2] + sums : sums;
      if (8 * first + HEADS == PANEL_HEADS) panel.advance(PANEL_HEADS);
    }
    return halves[0] + halves[1];
  }

  // Commits one group of copies. The rest of a last panel keeps older bytes, whose scores are not stored.
  static KW_DEVICE void copy_queries(Shared& shared, const Batch& batch, const Group& group) {
    constexpr uint32_t AT_ONCE = THREADS / 8, QUAD = 4 * HEADS;
    const uint32_t heads = (MOST_QUERIES == 1 ? 1 : group.queries) * HEADS, quad_heads = in_quads(group) * HEADS;
    const uint32_t own_head = threadIdx.x / 8, queries = shared_address(shared.queries);
    const int64_t first_head = (int64_t)group.first_row * HEADS;
    const uint8_t* own_q = batch.q + first_head * KEY_BYTES + 16 * threadIdx.x;

    const uint32_t own_place = swizzled_offset(quad_column(own_head), threadIdx.x % 8);
#pragma unroll 1
    for (uint32_t done = 0; done < quad_heads; done += QUAD)
#pragma unroll
      for (uint32_t head = 0; head < QUAD; head += AT_ONCE)
        copy_async(queries + done * KEY_BYTES + (own_place ^ swizzled_offset(quad_column(head), 0)),
                   opaque(own_q + done * KEY_BYTES) + head * KEY_BYTES);
    for (uint32_t done = quad_heads; done < heads; done += AT_ONCE)
      if (HEADS >= AT_ONCE || done + own_head < heads)
        copy_async(queries + done * KEY_BYTES + swizzled_offset(own_head, threadIdx.x % 8), own_q + done * KEY_BYTES);

#pragma unroll 1
    for (uint32_t head = 2 * threadIdx.x; head < heads; head += 2 * THREADS) {
      const uint32_t pair = (head < quad_heads ? head / QUAD * QUAD + quad_column(head % QUAD) : head) / 2;
      copy_async_narrow<8>(shared_address(shared.weights) + 8 * (pair / 8 * 8 + pair % 4 * 2 + pair / 4 % 2),
                           batch.weights + first_head + head);
    }
    copy_commit();
  }
};
