// One tile's arithmetic: score, soften, accumulate. Logits are kept in base 2.
#pragma once

// A pair of warps shares each dot product: of every 64 columns, each takes 32.
constexpr int STEPS = KEY_VECTORS / 8;
KW_DEVICE int scoring_half() { return warp_id() % 2; }

struct QueryFragments {
  uint4 at[STEPS][2];

  KW_DEVICE explicit QueryFragments(const Shared& shared) {
    const uint32_t first =
        shared_address(&shared.queries[lane_id() % (8 * HALVES)][4 * scoring_half() + lane_id() / 16]);
#pragma unroll
    for (int i = 0; i < 2 * STEPS; i++) at[i / 2][i % 2] = load_matrices(first + 128 * (i / 2) + 32 * (i % 2));
  }
};

using Scores = float4[2][TILE_KEYS / 8][32];

// Leaves this warp's half of the logits in `scores`. A masked key's are replaced, since its row may hold anything.
KW_DEVICE void score(const Shared& shared, int stage, const int* slots, const QueryFragments& q, float scale,
                     Scores& scores) {
  constexpr int OCTETS = TILE_KEYS / (4 * WARPS);
  constexpr int CHAINS = 4 / OCTETS;  // four in all, since each multiply waits for the one before it
  const int first_octet = warp_id() / 2 * OCTETS, key = 8 * first_octet + lane_id() % 8;
  const uint32_t row = shared_address(&shared.keys[stage][key][vector_place(key, 4 * scoring_half() + lane_id() / 8)]);
  float4 sums[OCTETS][CHAINS] = {};
  int2 named[OCTETS];
#pragma unroll
  for (int i = 0; i < OCTETS; i++)
    named[i] = reinterpret_cast<const int2*>(slots)[4 * (first_octet + i) + lane_id() % 4];
#pragma unroll
  for (int step = 0; step < STEPS; step++) {
#pragma unroll
    for (int i = 0; i < OCTETS; i++) {
      const uint4 k = load_matrices(row + 8 * 16 * PITCH * i + 128 * step);
      Element::mma(sums[i][2 * step % CHAINS], q.at[step][0], k.x, k.y);
      Element::mma(sums[i][2 * step % CHAINS + 1], q.at[step][1], k.z, k.w);
    }
  }
#pragma unroll
  for (int i = 0; i < OCTETS; i++) {
    float4 sum = sums[i][0];
#pragma unroll
    for (int j = 1; j < CHAINS; j++)
      sum = {sum.x + sums[i][j].x, sum.y + sums[i][j].y, sum.z + sums[i][j].z, sum.w + sums[i][j].w};
    const auto logit = [&](int slot, float dot) {
      return MASK == Mask::none || slot >= 0 ? dot * scale : -KW_INFINITY;
    };
    scores[scoring_half()][first_octet + i][lane_id()] = {logit(named[i].x, sum.x), logit(named[i].y, sum.y),
                                                          logit(named[i].x, sum.z), logit(named[i].y, sum.w)};
  }
}

constexpr int WARP_VECTORS = VECTORS / WARPS;

// This warp's columns of a tile's values. Taken into registers before the softmax, they free the stage that much sooner.
struct ValueFragments {
  uint4 at[TILE_KEYS / 16][WARP_VECTORS / 2];

  KW_DEVICE ValueFragments(const Shared& shared, int stage, const int* slots) {
#pragma unroll
    for (int step = 0; step < TILE_KEYS / 16; step++) {
      const int key = 16 * step + lane_id() % 16;
      const uint32_t row = shared_address(REDIRECTS && slots[key] < 0 ? shared.zeros : shared.keys[stage][key]) +
                           16 * WARP_VECTORS * warp_id();
#pragma unroll
      for (int i = 0; i < WARP_VECTORS / 2; i++)
        at[step][i] = load_matrices_transposed(row + 16 * vector_place(key, 2 * i + lane_id() / 16));
    }
  }
};

// A tile's softmax numerators, as the left side of a multiply: [octet][half].
struct Weights {
  uint32_t at[TILE_KEYS / 8][2];
};

// The online softmax's state for a lane's two heads, and this warp's columns of their output.
struct Running {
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
  KW_DEVICE Weights soften(const Scores& scores) {
    float2 logits[2][TILE_KEYS / 8];
    float decay[2] = {};
    Weights weights = {};
#pragma unroll
    for (int octet = 0; octet < TILE_KEYS / 8; octet++) {
      const float4 a = scores[0][octet][lane_id()], b = scores[1][octet][lane_id()];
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
    if (TILES == 1) return weights;  // the sums are still zero
#pragma unroll
    for (float4& sum : sums) sum = {sum.x * decay[0], sum.y * decay[0], sum.z * decay[1], sum.w * decay[1]};
    return weights;
  }

  KW_DEVICE void accumulate(const Weights& weights, const ValueFragments& values) {
#pragma unroll
    for (int step = 0; step < TILE_KEYS / 16; step++) {
      const uint32_t *first = weights.at[2 * step], *second = weights.at[2 * step + 1];
      const uint4 left = {first[0], first[1], second[0], second[1]};
#pragma unroll
      for (int i = 0; i < WARP_VECTORS / 2; i++) {
        Element::mma(sums[2 * i], left, values.at[step][i].x, values.at[step][i].y);
        Element::mma(sums[2 * i + 1], left, values.at[step][i].z, values.at[step][i].w);
      }
    }
  }

  static KW_DEVICE int first_vector() { return warp_id() * WARP_VECTORS + lane_id() % 4; }

  // If `with_values`, calls write_pairs(half, vectors after the first, normalised values) for this lane's share, in the
  // order that merge.cuh describes. Then one lane for each head calls write_log(head, log-sum-exp).
  template <typename WriteLog, typename WritePairs>
  KW_DEVICE void finish(const Place& at, bool with_values, WriteLog write_log, WritePairs write_pairs) const {
    float whole[2] = {total[0], total[1]};
#pragma unroll
    for (int i = 0; i < 2 * HALVES; i++)
      whole[i % HALVES] += __shfl_xor_sync(ALL_LANES, whole[i % HALVES], 1 + i / HALVES);
#pragma unroll
    for (int half = 0; half < HALVES; half++) {
      if (!with_values || !at.has(at.head(half))) continue;
      const float scale = whole[half] == 0 ? 0 : __fdividef(1, whole[half]);
      const auto pair = [&](int i) {
        return half ? Element::pack(sums[i].z * scale, sums[i].w * scale)
                    : Element::pack(sums[i].x * scale, sums[i].y * scale);
      };
#pragma unroll
      for (int i = 0; i < WARP_VECTORS; i += 4)
        write_pairs(half, i, uint4{pair(i), pair(i + 1), pair(i + 2), pair(i + 3)});
    }
    const int half = lane_id() % 4;
    if (warp_id() == WARPS - 1 && half < HALVES && at.has(at.head(half)))
      write_log(at.head(half), half ? top[1] + __log2f(whole[1]) : top[0] + __log2f(whole[0]));
  }
};
