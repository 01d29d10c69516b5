// United tokens share a tile's values, and 0 x NaN is NaN. So a key that holds NaN or infinity would spoil the tokens
// that do not name it. Such values are replaced by zeros, and the tokens that do name the key get their NaN through its
// logit.
#pragma once
#include "ring.cuh"

namespace wgmma {

template <typename Element>
KW_DEVICE bool is_finite(const uint4& pairs) {
  const uint32_t exponents = Element::pack(KW_INFINITY, KW_INFINITY);
  const auto carries = [&](uint32_t pair) { return (pair & exponents) + (0x80008000 - exponents); };
  return !((carries(pairs.x) | carries(pairs.y) | carries(pairs.z) | carries(pairs.w)) & 0x80008000);
}

// Every scorer calls this with a tile's dot products, before it hands the tile's weights on.
//
// Such a key makes every row's product NaN or infinite, so all four warps look, and all find it. A bad query makes only
// its own warp look, which finds nothing and so waits for no other.
template <typename V>
KW_DEVICE void quarantine(uint4* tile, Logits<V>& dots) {
  constexpr int VALUE_VECTORS = V::TILE_KEYS * VECTORS;
  float left = dots[0].x, right = dots[0].y;
#pragma unroll
  for (int octet = 1; octet < V::TILE_KEYS / 8; octet++) {
    left += dots[octet].x;
    right += dots[octet].y;
  }
  if (__builtin_expect(__all_sync(ALL_LANES, fabsf(left + right) < KW_INFINITY), true)) return;

  bool is_clean = true;
#pragma unroll 1
  for (int i = lane_number(); i < VALUE_VECTORS; i += 32) is_clean &= is_finite<typename V::Element>(tile[i]);
  if (__all_sync(ALL_LANES, is_clean)) return;

  named_barrier_wait(SCORERS, 128);
#pragma unroll 1
  for (int i = threadIdx.x % 128; i < VALUE_VECTORS; i += 128)
    if (!is_finite<typename V::Element>(tile[i])) tile[i] = {};
  const auto spoilt = [](float dot) { return fmaf(dot, 0, dot); };  // a logit of -inf would only drop the key
#pragma unroll
  for (float4& four : dots) four = {spoilt(four.x), spoilt(four.y), spoilt(four.z), spoilt(four.w)};
}

}  // namespace wgmma
