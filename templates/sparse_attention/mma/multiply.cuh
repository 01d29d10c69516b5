// One tile's arithmetic: score, soften, accumulate. Logits are kept in base 2.
#pragma once
#include "../output.cuh"
#include "tiles.cuh"

namespace mma {

// A pair of warps shares each dot product: of every 64 columns, each takes 32.
KW_DEVICE int scoring_half() { return warp_number() % 2; }

template <typename V>
struct QueryFragments {
  static constexpr int STEPS = V::KEY_VECTORS / 8;
  uint4 at[STEPS][2];

  KW_DEVICE explicit QueryFragments(const Shared<V>& shared) {
    const uint32_t first =
        shared_address(&shared.queries[lane_number() % (8 * V::HALVES)][4 * scoring_half() + lane_number() / 16]);
#pragma unroll
    for (int i = 0; i < 2 * STEPS; i++) at[i / 2][i % 2] = load_matrices(first + 128 * (i / 2) + 32 * (i % 2));
  }
};

// Leaves this warp's half of the logits in `scores`. A masked key's are replaced, since its row may hold anything.
template <typename V>
KW_DEVICE void score(const Shared<V>& shared, int stage, const int* slots, const QueryFragments<V>& q, float scale,
                     Scores<V>& scores) {
  constexpr int OCTETS = V::TILE_KEYS / (4 * V::WARPS);
  constexpr int CHAINS = 4 / OCTETS;  // four in all, since each multiply waits for the one before it
  const int first_octet = warp_number() / 2 * OCTETS, key = 8 * first_octet + lane_number() % 8;
  const uint32_t row =
      shared_address(&shared.keys[stage][key][vector_place<V>(key, 4 * scoring_half() + lane_number() / 8)]);
  float4 sums[OCTETS][CHAINS] = {};
  int2 named[OCTETS];
#pragma unroll
  for (int i = 0; i < OCTETS; i++)
    named[i] = reinterpret_cast<const int2*>(slots)[4 * (first_octet + i) + lane_number() % 4];
#pragma unroll
  for (int step = 0; step < QueryFragments<V>::STEPS; step++) {
#pragma unroll
    for (int i = 0; i < OCTETS; i++) {
      const uint4 k = load_matrices(row + 8 * 16 * V::PITCH * i + 128 * step);
      V::Element::mma(sums[i][2 * step % CHAINS], q.at[step][0], k.x, k.y);
      V::Element::mma(sums[i][2 * step % CHAINS + 1], q.at[step][1], k.z, k.w);
    }
  }
#pragma unroll
  for (int i = 0; i < OCTETS; i++) {
    float4 sum = sums[i][0];
#pragma unroll
    for (int j = 1; j < CHAINS; j++)
      sum = {sum.x + sums[i][j].x, sum.y + sums[i][j].y, sum.z + sums[i][j].z, sum.w + sums[i][j].w};
    const auto logit = [&](int slot, float dot) {
      return V::MASK == Mask::none || slot >= 0 ? dot * scale : -KW_INFINITY;
    };
    scores[scoring_half()][first_octet + i][lane_number()] = {logit(named[i].x, sum.x), logit(named[i].y, sum.y),
                                                              logit(named[i].x, sum.z), logit(named[i].y, sum.w)};
  }
}

// This warp's columns of a tile's values. Taken into registers before the softmax, they free the stage that much
// sooner.
template <typename V>
struct ValueFragments {
  static constexpr int WARP_VECTORS = VECTORS / V::WARPS;
  uint4 at[V::TILE_KEYS / 16][WARP_VECTORS / 2];

  KW_DEVICE ValueFragments(const Shared<V>& shared, int stage, const int* slots) {
#pragma unroll
    for (int step = 0; step < V::TILE_KEYS / 16; step++) {
      const int key = 16 * step + lane_number() % 16;
      const uint32_t row = shared_address(REDIRECTS<V> && slots[key] < 0 ? shared.zeros : shared.keys[stage][key]) +
                           16 * WARP_VECTORS * warp_number();
#pragma unroll
      for (int i = 0; i < WARP_VECTORS / 2; i++)
        at[step][i] = load_matrices_transposed(row + 16 * vector_place<V>(key, 2 * i + lane_number() / 16));
    }
  }
};

// The softmax of a lane's two heads, and this warp's columns of their output.
template <typename V>
struct Running {
  static constexpr int WARP_VECTORS = ValueFragments<V>::WARP_VECTORS;
  Softmax<V, false> softmax;
  float4 sums[WARP_VECTORS] = {};

  // Every warp does this for the whole tile, which is cheaper than another barrier.
  KW_DEVICE Weights<V> soften(const Scores<V>& scores) {
    Logits<V> logits;
#pragma unroll
    for (int octet = 0; octet < V::TILE_KEYS / 8; octet++) {
      const float4 a = scores[0][octet][lane_number()], b = scores[1][octet][lane_number()];
      logits[octet] = {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
    }
    const Weights<V> weights = softmax.take(logits);
    if (V::TILES == 1 && !V::HAS_BATCHES) return weights;  // the sums are still zero
    decay_sums(sums, weights.decay[0], weights.decay[1]);
    return weights;
  }

  KW_DEVICE void accumulate(const Weights<V>& weights, const ValueFragments<V>& values) {
#pragma unroll
    for (int step = 0; step < V::TILE_KEYS / 16; step++) {
      const uint32_t *first = weights.at[2 * step], *second = weights.at[2 * step + 1];
      const uint4 left = {first[0], first[1], second[0], second[1]};
#pragma unroll
      for (int i = 0; i < WARP_VECTORS / 2; i++) {
        V::Element::mma(sums[2 * i], left, values.at[step][i].x, values.at[step][i].y);
        V::Element::mma(sums[2 * i + 1], left, values.at[step][i].z, values.at[step][i].w);
      }
    }
  }

  static KW_DEVICE int first_vector() { return warp_number() * WARP_VECTORS + lane_number() % 4; }

  // If `with_values`, calls write_pairs(half, vectors after the first, normalised values) for this lane's share. Then
  // one lane for each head calls write_summary(head, its keys). `whole` is the output, if this split is the whole row.
  template <typename WriteSummary, typename WritePairs>
  KW_DEVICE void finish(const Place<V>& at, bool with_values, const Output<V>* whole, WriteSummary write_summary,
                        WritePairs write_pairs) const {
    const Totals totals = softmax.totals();
#pragma unroll
    for (int half = 0; half < V::HALVES; half++) {
      if (!with_values || !at.has(at.head(half))) continue;
      const float scale = totals.scale(half) * (whole ? whole->keys_share(at.head(half), totals.log(half)) : 1);
#pragma unroll
      for (int i = 0; i < WARP_VECTORS; i += 4) write_pairs(half, i, normalised<V>(sums + i, half, scale));
    }
    const int half = lane_number() % 4;
    if (warp_number() == V::WARPS - 1 && half < V::HALVES && at.has(at.head(half)))
      write_summary(at.head(half), totals.summary(half));
  }
};

}  // namespace mma
