// An FP8 token on its way to the tensor cores. Eight neighbouring lanes take each.
#pragma once
#include "common/fp8.cuh"

// With FILLS, a token that is not `wanted` becomes zeros.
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

// A tile's tokens, of which each gathering warp asks for those that it will widen, and arrives once at the barrier. A
// negative slot reads slot 0, which the caller must ignore.
template <typename SlotOf>
KW_DEVICE void copy_packed_in_bulk(uint4* tile, const Cache& cache, SlotOf slot_of, uint32_t barrier) {
  constexpr int KEYS = TILE_KEYS / (GATHER_THREADS / 32), BATCH = KEYS < 8 ? KEYS : 8, BYTES = 16 * PACKED_VECTORS;
  const auto key_after_first = [](uint32_t i) { return i / 4 * (GATHER_THREADS / 8) + i % 4; };
  const uint64_t source =
      (uint64_t)cache.packed_of(max(slot_of(4 * warp_number() + key_after_first(lane_number() % KEYS)), 0));
  const uint32_t first = __shfl_sync(ALL_LANES, shared_address(tile) + 4 * warp_number() * BYTES, 0);
  if (lane_number() == 0) barrier_expect(barrier, KEYS * BYTES);

  // One lane issues them all. Were each to issue its own, they would take turns in a loop that waits for every copy.
#pragma unroll
  for (int done = 0; done < KEYS; done += BATCH) {
    uint64_t from[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++) from[i] = __shfl_sync(ALL_LANES, source, done + i);
    if (!is_elected()) continue;
#pragma unroll
    for (int i = 0; i < BATCH; i++)
      copy_bulk(first + key_after_first(done + i) * BYTES, (const void*)from[i], BYTES, barrier,
                l2_policy<EVICT_FIRST>());
  }
}

// Each product is rounded once, from float32.
KW_DEVICE uint4 widen_eight(uint32_t low, uint32_t high, float scale) {
  const auto pair = [&](uint32_t codes) {
    const float2 both = Float16::unpack(E4M3::widen(codes));
    return Element::pack(both.x * scale, both.y * scale);
  };
  return {pair(low), pair(low >> 16), pair(high), pair(high >> 16)};
}

// `place(v)` says where each of the key's first 16 vectors goes, and vector v + 16 goes GROUP_STEP vectors further on.
template <int GROUP_STEP, typename Where>
KW_DEVICE void widen_key(const uint4* packed, Where place) {
  const int lane = threadIdx.x % 8;
  const bool odd_first = lane >= 4;  // so that the eight lanes write to eight different banks
  uint4 *first = place(2 * lane + odd_first), *second = place(2 * lane + !odd_first);
  const float4 four = *reinterpret_cast<const float4*>(packed + PACKED_SCALES);
  const float scales[] = {four.x, four.y, four.z, four.w};
  const uint4 codes[] = {packed[lane], packed[8 + lane], packed[16 + lane], packed[24 + lane]};
  place(lane)[4 * GROUP_STEP] = packed[PACKED_ROPE + lane];
#pragma unroll
  for (int group = 0; group < 4; group++) {
    const uint4& v = codes[group];
    first[group * GROUP_STEP] = widen_eight(odd_first ? v.z : v.x, odd_first ? v.w : v.y, scales[group]);
    second[group * GROUP_STEP] = widen_eight(odd_first ? v.x : v.z, odd_first ? v.y : v.w, scales[group]);
  }
}
