// Scores from all over a row, held by one warp, which suggest where the first histogram's bins should lie. They are
// judged by their ranks, which outliers do not move.
#pragma once
#include "common/warp.cuh"
#include "bins.cuh"

template <typename S>
struct Sample {
  static constexpr int MOST_EACH = 4;
  typename S::Bits bits[MOST_EACH];
  float beyond;  // about what fraction of the lanes have a score among the best k

  // When few are wanted, a lane takes the best of several scores, which reaches further into the tail.
  KW_DEVICE void load(const typename S::Row& row, int k) {
    const bool several = row.length >= 2 * MOST_EACH * k;
    const uint32_t span = several ? (uint32_t)row.length / MOST_EACH : row.length, lane = lane_number();
    const uint32_t first = __umulhi(lane << 27 | (lane + 1) * (lane + 1) * 0x9e3779b9u >> 5, span);
#pragma unroll
    for (int i = 0; i < MOST_EACH; i++)
      bits[i] = i == 0 || several ? row.data[first + i * span] : S::Scores::MINUS_INFINITY;
    beyond = __fdividef(k, span);
  }

  // `exchange` is shared memory for a float from each lane.
  KW_DEVICE ValueBins<S> bins(float4* exchange) const {
    constexpr float MASK = 1e9f;  // callers write this much for "never" and "always", when not infinity
    float own = S::Scores::at(bits[0], 0);
#pragma unroll
    for (int i = 1; i < MOST_EACH; i++) own = fmaxf(own, S::Scores::at(bits[i], 0));
    const float rank = count_better(own, exchange);

    // Over four standard deviations past the rank that the k-th best score is expected at.
    const float safe_rank = 8 + 42 * beyond, low_rank = fminf(safe_rank, 29);
    const bool usable = fabsf(own) < MASK;
    const uint32_t key = key_of(own);
    const uint32_t low = warp_least(usable && rank <= low_rank ? key : ~0u);
    const uint32_t middle = warp_least(usable && 2 * rank <= low_rank ? key : ~0u);
    const uint32_t best = warp_greatest(usable ? key : 0);
    const bool is_masked = __any_sync(ALL_LANES, own <= -MASK && rank <= low_rank);
    const float spread = score_of(middle > low ? min(middle, best) : best) - score_of(low);

    // Where no lane is low enough, the floor goes some spreads below the lowest.
    const float floor = score_of(low) - spread * (is_masked ? 2 : 0.1f * (safe_rank - low_rank));
    const float first_doubling = spread * (S::BINS == 512 ? 1 : S::BINS == 1024 ? 0.5f : 0.25f);
    const float scale = __fdividef(1, fmaxf(first_doubling, fmaxf(fabsf(floor) * 0x1p-16f, 0x1p-100f)));
    const float offset = fmaf(-floor, scale, 1 + 2 / 128.0f);  // ties at the floor stay out of the last bin
    return fabsf(offset) < KW_INFINITY && scale > 0 ? ValueBins<S>{scale, offset} : ValueBins<S>{1, 1};
  }

 private:
  static KW_DEVICE float count_better(float own, float4* exchange) {
    reinterpret_cast<float*>(exchange)[lane_number()] = own;
    __syncwarp();
    constexpr int AT_ONCE = S::ITEMS * sizeof(bits[0]) > 64 ? 2 : 8;  // registers are short beside a large chunk
    float4 better = {};                                               // four short chains of sums, not one long one
#pragma unroll AT_ONCE
    for (int i = 0; i < 8; i++) {
      const float4 other = exchange[i];
      better.x += other.x > own;
      better.y += other.y > own;
      better.z += other.z > own;
      better.w += other.w > own;
    }
    return (better.x + better.y) + (better.z + better.w);
  }
};
