// One tile's arithmetic: score, soften, accumulate. Logits are kept in base 2.
#pragma once

// A pair of warps shares each dot product: of every 64 columns, each takes 32.
constexpr int STEPS = KEY_VECTORS / 8;
KW_DEVICE int scoring_half() { return warp_number() % 2; }

struct QueryFragments {
  uint4 at[STEPS][2];

  KW_DEVICE explicit QueryFragments(const Shared& shared) {
    const uint32_t first =
        shared_address(&shared.queries[lane_number() % (8 * HALVES)][4 * scoring_half() + lane_number() / 16]);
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
  const int first_octet = warp_number() / 2 * OCTETS, key = 8 * first_octet + lane_number() % 8;
  const uint32_t row =
      shared_address(&shared.keys[stage][key][vector_place(key, 4 * scoring_half() + lane_number() / 8)]);
  float4 sums[OCTETS][CHAINS] = {};
  int2 named[OCTETS];
#pragma unroll
  for (int i = 0; i < OCTETS; i++)
    named[i] = reinterpret_cast<const int2*>(slots)[4 * (first_octet + i) + lane_number() % 4];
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
    scores[scoring_half()][first_octet + i][lane_number()] = {logit(named[i].x, sum.x), logit(named[i].y, sum.y),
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
      const int key = 16 * step + lane_number() % 16;
      const uint32_t row = shared_address(REDIRECTS && slots[key] < 0 ? shared.zeros : shared.keys[stage][key]) +
                           16 * WARP_VECTORS * warp_number();
#pragma unroll
      for (int i = 0; i < WARP_VECTORS / 2; i++)
        at[step][i] = load_matrices_transposed(row + 16 * vector_place(key, 2 * i + lane_number() / 16));
    }
  }
};

// The softmax of a lane's two heads, and this warp's columns of their output.
struct Running {
  Softmax<false> softmax;
  float4 sums[WARP_VECTORS] = {};

  KW_DEVICE Running(const float* sink, const Place& at) : softmax(sink, at) {}

  // Every warp does this for the whole tile, which is cheaper than another barrier.
  KW_DEVICE Weights soften(const Scores& scores) {
    Logits logits;
#pragma unroll
    for (int octet = 0; octet < TILE_KEYS / 8; octet++) {
      const float4 a = scores[0][octet][lane_number()], b = scores[1][octet][lane_number()];
      logits[octet] = {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
    }
    const Weights weights = softmax.take(logits);
    if (TILES == 1) return weights;  // the sums are still zero
    decay_sums(sums, weights.decay[0], weights.decay[1]);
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

  static KW_DEVICE int first_vector() { return warp_number() * WARP_VECTORS + lane_number() % 4; }

  // If `with_values`, calls write_pairs(half, vectors after the first, normalised values) for this lane's share, in the
  // order that merge.cuh describes. Then one lane for each head calls write_log(head, log-sum-exp).
  template <typename WriteLog, typename WritePairs>
  KW_DEVICE void finish(const Place& at, bool with_values, WriteLog write_log, WritePairs write_pairs) const {
    const Totals totals = softmax.totals();
#pragma unroll
    for (int half = 0; half < HALVES; half++) {
      if (!with_values || !at.has(at.head(half))) continue;
      const float scale = totals.scale(half);
#pragma unroll
      for (int i = 0; i < WARP_VECTORS; i += 4) write_pairs(half, i, normalised(sums + i, half, scale));
    }
    const int half = lane_number() % 4;
    if (warp_number() == WARPS - 1 && half < HALVES && at.has(at.head(half)))
      write_log(at.head(half), half ? totals.log(1) : totals.log(0));
  }
};
