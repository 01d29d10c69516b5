// FP8 tokens on their way to the tensor cores.
#pragma once
#include "common/fp8.cuh"

// Eight neighbouring lanes take a token. With FILLS, one that is not `wanted` becomes zeros.
template <bool FILLS>
KW_DEVICE void copy_packed(uint4* to, const uint4* from, bool wanted, uint64_t policy) {
  const uint32_t first = shared_address(to + threadIdx.x % 8);
  from = opaque(from + threadIdx.x % 8);
#pragma unroll
  for (int vector = 0; vector < PACKED_VECTORS; vector += 8) {
    if (vector + 8 > PACKED_VECTORS && threadIdx.x % 8 >= PACKED_VECTORS % 8) continue;
    if (FILLS)
      copy_async_or_zero(first + 16 * vector, from + vector, wanted, policy);
    else
      copy_async(first + 16 * vector, from + vector, policy);
  }
}

constexpr int WARP_KEYS = TILE_KEYS / (GATHER_THREADS / 32);

// A tile's tokens, of which each gathering warp asks for a run of WARP_KEYS, and arrives once at the barrier. A negative
// slot reads slot 0, which the caller must ignore.
template <typename SlotOf>
KW_DEVICE void copy_packed_in_bulk(uint4* tile, const Cache& cache, SlotOf slot_of, uint32_t barrier) {
  constexpr int BATCH = WARP_KEYS < 8 ? WARP_KEYS : 8, BYTES = 16 * PACKED_VECTORS;
  const uint64_t source =
      (uint64_t)cache.packed_of(max(slot_of(WARP_KEYS * warp_number() + lane_number() % WARP_KEYS), 0));
  const uint32_t first = __shfl_sync(ALL_LANES, shared_address(tile) + WARP_KEYS * warp_number() * BYTES, 0);
  if (lane_number() == 0) barrier_expect(barrier, WARP_KEYS * BYTES);

  // One lane issues them all. Were each to issue its own, they would take turns in a loop that waits for every copy.
#pragma unroll
  for (int done = 0; done < WARP_KEYS; done += BATCH) {
    uint64_t from[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++) from[i] = __shfl_sync(ALL_LANES, source, done + i);
    if (!is_elected()) continue;
#pragma unroll
    for (int i = 0; i < BATCH; i++)
      copy_bulk(first + (done + i) * BYTES, (const void*)from[i], BYTES, barrier, l2_policy<EVICT_FIRST>());
  }
}

// Each product is rounded once, from float32.
KW_DEVICE uint4 widen_eight(uint32_t low, uint32_t high, float scale) {
  const auto scaled = [&](uint32_t halves) {
    const float2 both = Float16::unpack(halves);
    return Element::pack(both.x * scale, both.y * scale);
  };
  const uint2 first = E4M3::widen_four(low), second = E4M3::widen_four(high);
  return {scaled(first.x), scaled(first.y), scaled(second.x), scaled(second.y)};
}

// A warp widens eight neighbouring keys, or one of two PARTS of each of their groups of 128 values. Lane 8g + k takes group
// g of key k, so that it needs one scale, and eight lanes meet eight different banks whether they read or write.
//
// `to` is where the key's first vector goes. Each panel of eight is in order or PERMUTED, and PANEL_STEP bytes after the last.
template <int PARTS, bool PERMUTED, int PANEL_STEP>
KW_DEVICE void widen_key(const uint4* packed, uint32_t to, uint32_t part = 0) {
  constexpr int CODES = 8 / PARTS, ROPES = 2 / PARTS, AHEAD = 4;  // a lane's vectors, and how many are read beforehand
  const auto place = [](uint32_t first, uint32_t vector) {
    return PERMUTED ? first ^ 16 * vector : first + 16 * vector;
  };
  const uint32_t group = threadIdx.x / 8 % 4, piece = group * PARTS + part;
  const uint32_t from = shared_address(packed + piece * CODES), first = to + piece * (CODES / 4) * PANEL_STEP;
  const float scale = reinterpret_cast<const float*>(packed + PACKED_SCALES)[group];

  uint4 codes[CODES + ROPES];
  const auto read = [&](int i) {
    codes[i] =
        load_shared(i < CODES ? from + 16 * i : shared_address(packed + PACKED_ROPE + piece * ROPES + i - CODES));
  };
#pragma unroll
  for (int i = 0; i < AHEAD; i++) read(i);
#pragma unroll
  for (int i = 0; i < CODES; i++) {
    store_shared(place(first, 2 * i % 8) + i / 4 * PANEL_STEP, widen_eight(codes[i].x, codes[i].y, scale));
    store_shared(place(first, 2 * i % 8 + 1) + i / 4 * PANEL_STEP, widen_eight(codes[i].z, codes[i].w, scale));
    if (i + AHEAD < CODES + ROPES) read(i + AHEAD);
  }
#pragma unroll
  for (int i = 0; i < ROPES; i++)
    store_shared(place(to, piece * ROPES + i) + VECTORS / 8 * PANEL_STEP, codes[CODES + i]);
}
