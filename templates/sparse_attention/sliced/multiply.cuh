// A tile's keys in registers, and their dot products with the queries.
//
// Heads are the 8 columns of every multiply, so 8 heads cost half of 16. A fragment of dot products or sums has heads
// 2t and 2t + 1 in x and y for its row g, and in z and w for its row g + 8. A dot product may take its terms in any
// order, so a lane's share of each panel is one run of 16 values, of both the queries and the keys.
#pragma once
#include "caches/widen.cuh"
#include "tiles.cuh"

namespace sliced {

KW_DEVICE float4 add(const float4& a, const float4& b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }

// A fragment, times a factor for each of the lane's two heads.
KW_DEVICE float4 times(const float4& four, const float2& factors) {
  return {four.x * factors.x, four.y * factors.y, four.z * factors.x, four.w * factors.y};
}

// Lane 4g + t holds head g of every 8.
template <typename V>
struct QueryFragments {
  uint4 latent[V::HALVES][SLICE_PANELS][2];
  uint2 rope[V::HALVES];

  KW_DEVICE QueryFragments(const Shared<V>& shared, const Seat<V>& seat) {
#pragma unroll
    for (int half = 0; half < V::HALVES; half++) {
      const uint4* head = shared.queries[8 * seat.half(half) + lane_number() / 4];
      const uint32_t first = shared_address(head + 8 * SLICE_PANELS * seat.slice + 2 * seat.quarter);
#pragma unroll
      for (int i = 0; i < 2 * SLICE_PANELS; i++)
        latent[half][i / 2][i % 2] = load_shared(first + i / 2 * 128 + i % 2 * 16);
      if (V::ROPE) rope[half] = reinterpret_cast<const uint2*>(head + VECTORS)[4 * seat.slice + seat.quarter];
    }
  }
};

template <typename V>
struct Dots {
  float4 at[V::HALVES];
};

// Where a team's warps add up their slices' dot products.
template <typename V>
class DotBoard {
 public:
  KW_DEVICE DotBoard(Shared<V>& shared, const Seat<V>& seat)
      : base(shared_address(shared.dots)),
        own(in_register(shared_address(&shared.dots[seat.team][0][0][seat.slice][lane_number()]) - base)) {}

  KW_DEVICE void post(const Dots<V>& dots) const {
#pragma unroll
    for (int half = 0; half < V::HALVES; half++) store_shared_floats(place(0, half), dots.at[half]);
  }

  // Once all have posted. Adding in pairs gives all four warps the same bits.
  KW_DEVICE Dots<V> add_others(const Dots<V>& dots) {
    Dots<V> all;
#pragma unroll
    for (int half = 0; half < V::HALVES; half++) {
      const auto other = [&](int flip) { return load_shared_floats(place(flip, half ^ flip % V::HALVES)); };
      all.at[half] = add(add(dots.at[half], other(1)), add(other(2), other(3)));
    }
    own ^= sizeof(PostedDots<V>);
    return all;
  }

 private:
  // Of the slice whose number differs from this one's by the bits of `flip`.
  KW_DEVICE uint32_t place(int flip, int half) const { return base + (own ^ 512 * flip) + half * SLICES * 512; }

  const uint32_t base;
  uint32_t own;
};

// A lane's share of a tile, as bfloat16: its key of each octet.
template <typename V>
struct KeyFragments {
  WideRun latent[2][SLICE_PANELS];
  uint2 rope[2];

  KW_DEVICE KeyFragments(const Shared<V>& shared, const Place<V>& at, const Seat<V>& seat, int stage, int tile) {
    const uint4* staged = shared.teams[seat.team].packed[stage][seat.key];
    const uint2* apart = shared.named.apart + tile * TILE_KEYS + seat.key;
    if (has_other_format<V>(at.is_extra(tile * TILE_KEYS)))
      widen<typename V::ExtraFormat>(staged, apart, seat);
    else
      widen<typename V::Format>(staged, apart, seat);
  }

  KW_DEVICE Dots<V> score(const QueryFragments<V>& q) const {
    Dots<V> dots = {};
#pragma unroll
    for (int step = 0; step < 4 * SLICE_PANELS; step++) {
      const int panel = step / 4, pair = step % 4 * 2;
      const uint32_t *upper = latent[0][panel].pairs + pair, *lower = latent[1][panel].pairs + pair;
#pragma unroll
      for (int half = 0; half < V::HALVES; half++) {
        const uint4& query = q.latent[half][panel][pair / 4];
        BFloat16::mma(dots.at[half], {upper[0], lower[0], upper[1], lower[1]}, pair % 4 ? query.z : query.x,
                      pair % 4 ? query.w : query.y);
      }
    }
#pragma unroll
    for (int half = 0; half < V::HALVES && V::ROPE; half++)
      BFloat16::mma(dots.at[half], {rope[0].x, rope[1].x, rope[0].y, rope[1].y}, q.rope[half].x, q.rope[half].y);
    return dots;
  }

 private:
  template <typename Format>
  KW_DEVICE void widen(const uint4* staged, const uint2* apart, const Seat<V>& seat) {
#pragma unroll
    for (int i = 0; i < 2 * SLICE_PANELS; i++) {
      const int panel = i / 2, octet = i % 2;
      const uint4* token = staged + 8 * octet * V::STAGED_VECTORS;
      latent[octet][panel] =
          Format::widen_run(token, apart + 8 * octet, SLICE_PANELS * seat.slice + panel, seat.quarter);
      if constexpr (V::ROPE > 0)
        rope[octet] = reinterpret_cast<const uint2*>(token + Format::ROPE_AT / 16)[4 * seat.slice + seat.quarter];
    }
  }
};

// The same columns as the rows of a multiply. Row g of fragment 4 panel + pair is element g % 2 of that pair of the
// panel's run g / 2, and row g + 8 is the same of the pair 4 further on.
struct ValueFragments {
  uint4 at[FRAGMENTS];

  template <typename V>
  KW_DEVICE explicit ValueFragments(const KeyFragments<V>& keys) {
#pragma unroll
    for (int i = 0; i < FRAGMENTS; i++) {
      const uint32_t *upper = keys.latent[0][i / 4].pairs + i % 4, *lower = keys.latent[1][i / 4].pairs + i % 4;
      at[i] = {transpose_matrix(upper[0]), transpose_matrix(upper[4]), transpose_matrix(lower[0]),
               transpose_matrix(lower[4])};
    }
  }
};

}  // namespace sliced
