// One tile's arithmetic: score, soften, accumulate. Logits are kept in base 2.
#pragma once

// A dot product does not care in which order its columns come, as long as both sides agree. So queries and keys are
// read a whole vector at a time: at each step, lane 4g + t takes the same vector of head g and of column g's key.
constexpr int STEPS = KEY_VECTORS / 8;
KW_DEVICE int scoring_half() { return warp_id() % 2; }
KW_DEVICE int scoring_vector() { return 4 * scoring_half() + lane_id() % 4; }

struct QueryFragments {
  uint4 at[STEPS][2];

  KW_DEVICE void load(const Queries& queries, const Place& place) {
    uint4 rows[2][STEPS] = {};
#pragma unroll
    for (int half = 0; half < HALVES; half++) {
      const int head = place.head(half);
      if (!place.has(head)) continue;
      const uint4* latent = reinterpret_cast<const uint4*>(queries.latent_of(place.token, head)) + scoring_vector();
      const uint4* rope = reinterpret_cast<const uint4*>(queries.rope_of(place.token, head)) + scoring_vector();
#pragma unroll
      for (int step = 0; step < STEPS; step++) rows[half][step] = step < VECTORS / 8 ? latent[8 * step] : *rope;
    }
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
      const uint4 top = rows[0][step], bottom = rows[1][step];
      at[step][0] = {top.x, bottom.x, top.y, bottom.y};
      at[step][1] = {top.z, bottom.z, top.w, bottom.w};
    }
  }
};

// Leaves each half's logits in shared memory. A masked key's are replaced, not added to, since its row may hold anything.
KW_DEVICE void score(Shared& shared, int stage, const int* slots, const QueryFragments& q, float scale) {
  constexpr int OCTETS = TILE_KEYS / (4 * WARPS);
#pragma unroll
  for (int i = 0; i < OCTETS; i++) {
    const int octet = warp_id() / 2 * OCTETS + i, key = 8 * octet + key_of_column(lane_id() / 4);
    const uint4* vectors = &shared.keys[stage][key][vector_place(key, scoring_vector())];
    float4 a = {}, b = {};  // two chains, since each multiply waits for the one before
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
      const uint4 k = vectors[8 * step];
      Element::mma(a, q.at[step][0], k.x, k.y);
      Element::mma(b, q.at[step][1], k.z, k.w);
    }
    const int* own = slots + 8 * octet + lane_id() % 4;  // columns 2t and 2t + 1 are keys t and t + 4
    const bool first = MASK == Mask::none || own[0] >= 0, second = MASK == Mask::none || own[4] >= 0;
    const auto logit = [&](bool valid, float x, float y) { return valid ? (x + y) * scale : -KW_INFINITY; };
    shared.scores[scoring_half()][octet][lane_id()] = {logit(first, a.x, b.x), logit(second, a.y, b.y),
                                                       logit(first, a.z, b.z), logit(second, a.w, b.w)};
  }
}

// A tile's softmax numerators, as the left side of a multiply: [octet][half].
struct Weights {
  uint32_t at[TILE_KEYS / 8][2];
};

// The online softmax's state for a lane's two heads, and this warp's columns of their output.
struct Running {
  static constexpr int WARP_VECTORS = VECTORS / WARPS;
  float top[2] = {-KW_INFINITY, -KW_INFINITY};
  float total[2] = {};  // of this lane's keys only
  float4 sums[WARP_VECTORS] = {};

  // A sink is a logit with no value, which the first split takes in before any key.
  KW_DEVICE Running(const float* sink, const Place& at) {
#pragma unroll
    for (int half = 0; half < HALVES; half++) {
      if (!HAS_SINK || at.split != 0 || !at.has(at.head(half))) continue;
      top[half] = sink[at.head(half)] * LOG2_E;
      total[half] = lane_id() % 4 == 0;
    }
  }

  // Every warp does this for the whole tile, which is cheaper than another barrier.
  KW_DEVICE Weights soften(const Shared& shared) {
    float2 logits[2][TILE_KEYS / 8];
    float decay[2] = {};
    Weights weights = {};
#pragma unroll
    for (int octet = 0; octet < TILE_KEYS / 8; octet++) {
      const float4 a = shared.scores[0][octet][lane_id()], b = shared.scores[1][octet][lane_id()];
      logits[0][octet] = {a.x + b.x, a.y + b.y};
      logits[1][octet] = {a.z + b.z, a.w + b.w};
    }
#pragma unroll
    for (int half = 0; half < HALVES; half++) {
      float most = top[half];
#pragma unroll
      for (const float2& pair : logits[half]) most = fmaxf(most, fmaxf(pair.x, pair.y));
      most = fmaxf(most, __shfl_xor_sync(ALL_LANES, most, 1));
      most = fmaxf(most, __shfl_xor_sync(ALL_LANES, most, 2));
      const float base = most == -KW_INFINITY ? 0 : most;  // before any valid key, -inf - -inf would be NaN
      decay[half] = exp2_fast(top[half] - base);
      top[half] = most;
      total[half] *= decay[half];
#pragma unroll
      for (int octet = 0; octet < TILE_KEYS / 8; octet++) {
        const float x = exp2_fast(logits[half][octet].x - base), y = exp2_fast(logits[half][octet].y - base);
        total[half] += x + y;
        weights.at[octet][half] = Element::pack(x, y);
      }
    }
#pragma unroll
    for (float4& sum : sums) sum = {sum.x * decay[0], sum.y * decay[0], sum.z * decay[1], sum.w * decay[1]};
    return weights;
  }

  KW_DEVICE void accumulate(const Shared& shared, int stage, const int* slots, const Weights& weights) {
#pragma unroll
    for (int octet = 0; octet < TILE_KEYS / 8; octet += 2) {
      const uint4 left = {weights.at[octet][0], weights.at[octet][1], weights.at[octet + 1][0],
                          weights.at[octet + 1][1]};
      const int key = 8 * (octet + lane_id() / 8 % 2) + key_of_column(lane_id() % 8);
      const uint32_t row = shared_address(REDIRECTS && slots[key] < 0 ? shared.zeros : shared.keys[stage][key]) +
                           16 * WARP_VECTORS * warp_id();
#pragma unroll
      for (int i = 0; i < WARP_VECTORS; i += 2) {
        const uint4 right = load_matrices_transposed(row + 16 * vector_place(key, i + lane_id() / 16));
        Element::mma(sums[i], left, right.x, right.y);
        Element::mma(sums[i + 1], left, right.z, right.w);
      }
    }
  }

  // Calls write_log(head, log-sum-exp) and, if `with_values`, write_pairs(head, vector, normalised values) for this
  // lane's share. The values are in the order that merge.cuh describes.
  template <typename WriteLog, typename WritePairs>
  KW_DEVICE void finish(const Place& at, bool with_values, WriteLog write_log, WritePairs write_pairs) const {
#pragma unroll
    for (int half = 0; half < HALVES; half++) {
      float sum = total[half];
      sum += __shfl_xor_sync(ALL_LANES, sum, 1);
      sum += __shfl_xor_sync(ALL_LANES, sum, 2);
      const int head = at.head(half);
      if (!at.has(head)) continue;
      if (warp_id() == 0 && lane_id() % 4 == 0) write_log(head, top[half] + __log2f(sum));
      if (!with_values) continue;

      const float scale = sum == 0 ? 0 : __fdividef(1, sum);
      const auto pair = [&](int i) {
        return half ? Element::pack(sums[i].z * scale, sums[i].w * scale)
                    : Element::pack(sums[i].x * scale, sums[i].y * scale);
      };
#pragma unroll
      for (int i = 0; i < WARP_VECTORS; i += 4)
        write_pairs(head, warp_id() * WARP_VECTORS + i + lane_id() % 4,
                    uint4{pair(i), pair(i + 1), pair(i + 2), pair(i + 3)});
    }
  }
};
