// Packed tokens on their way to the tensor cores: copied into a stage, STAGED_VECTORS apart, and widened from there.
#pragma once
#include "caches/widen.cuh"
#include "common/copy.cuh"
#include "place.cuh"

// LANES neighbours copy a token that may not start at a multiple of 16 bytes.
template <typename Format, int LANES>
KW_DEVICE void copy_unaligned(uint32_t to, const uint8_t* from, bool wanted) {
#pragma unroll 1
  for (int at = threadIdx.x % LANES * 8; at < Format::BYTES; at += LANES * 8)
    copy_eight_async(to + at, from + at, wanted);
}

// Eight neighbouring lanes take a token. With FILLS, one that is not `wanted` becomes zeros.
template <typename Format, bool FILLS>
KW_DEVICE void copy_packed(uint4* to, const Cache& cache, uint32_t slot, bool wanted, uint64_t policy) {
  constexpr int COUNT = Format::BYTES / 16;
  if (!cache.is_aligned)
    return copy_unaligned<Format, 8>(shared_address(to), cache.packed_of<Format>(slot), !FILLS || wanted);

  const uint32_t first = shared_address(to + threadIdx.x % 8);
  const uint4* from = opaque(reinterpret_cast<const uint4*>(cache.packed_of<Format>(slot)) + threadIdx.x % 8);
#pragma unroll
  for (int vector = 0; vector < COUNT; vector += 8) {
    if (vector + 8 > COUNT && threadIdx.x % 8 >= COUNT % 8) continue;
    if (FILLS)
      copy_async_or_zero(first + 16 * vector, from + vector, wanted, policy);
    else
      copy_async(first + 16 * vector, from + vector, policy);
  }
}

template <typename V, bool FILLS>
KW_DEVICE void fetch_packed_key(uint4* to, const Inputs& inputs, bool is_extra, uint32_t slot, bool wanted,
                                uint64_t policy) {
  if (has_other_format<V>(is_extra))
    copy_packed<typename V::ExtraFormat, FILLS>(to, inputs.extra.cache, slot, wanted, policy);
  else
    copy_packed<typename V::Format, FILLS>(to, cache_in_first_format<V>(inputs, is_extra), slot, wanted, policy);
}

// A tile's tokens, of which each gathering warp asks for a run of WARP_KEYS, and arrives once at the barrier. A
// negative slot's place may hold anything afterwards.
template <typename V, typename Format, typename SlotOf>
KW_DEVICE void copy_packed_in_bulk(uint4* tile, const Cache& cache, SlotOf slot_of, uint32_t barrier) {
  constexpr int KEYS = V::WARP_KEYS, BATCH = KEYS < 8 ? KEYS : 8, PITCH = 16 * V::STAGED_VECTORS;
  static_assert(Format::BYTES <= PITCH && V::STAGED_VECTORS % 2 == 1);
  const int slot = slot_of(KEYS * warp_number() + lane_number() % KEYS);
  const int wanted = __popc(__ballot_sync(ALL_LANES, slot >= 0) >> (32 - KEYS));
  const uint64_t source = (uint64_t)cache.packed_of<Format>(max(slot, 0));
  const uint32_t first = __shfl_sync(ALL_LANES, shared_address(tile) + KEYS * warp_number() * PITCH, 0);

  if (!cache.is_aligned) {
#pragma unroll 1
    for (int key = 0; key < KEYS; key++)
      copy_unaligned<Format, 32>(first + key * PITCH, (const uint8_t*)__shfl_sync(ALL_LANES, source, key), true);
    barrier_await_copies(barrier);
    __syncwarp();
    if (lane_number() == 0) barrier_arrive(barrier);
    return;
  }
  if (lane_number() == 0) barrier_expect(barrier, wanted * Format::BYTES);
  if (__builtin_expect(wanted < KEYS, false)) {
    if (lane_number() < KEYS && slot >= 0)
      copy_bulk(first + lane_number() * PITCH, (const void*)source, Format::BYTES, barrier,
                l2_policy<V::EVICT_FIRST>());
    return;
  }

  // One lane issues them all. Were each to issue its own, they would take turns in a loop that waits for every copy.
#pragma unroll
  for (int done = 0; done < KEYS; done += BATCH) {
    uint64_t from[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++) from[i] = __shfl_sync(ALL_LANES, source, done + i);
    if (!is_elected()) continue;
#pragma unroll
    for (int i = 0; i < BATCH; i++)
      copy_bulk(first + (done + i) * PITCH, (const void*)from[i], Format::BYTES, barrier, l2_policy<V::EVICT_FIRST>());
  }
}

// The same from whichever cache this warp's keys of the split's tile number `tile` are in.
template <typename V, typename SlotOf>
KW_DEVICE void fetch_packed_tile(uint4* stage, const Inputs& inputs, const Place<V>& at, int tile, SlotOf slot_of,
                                 uint32_t barrier) {
  static_assert(V::EXTRA_TOPK == 0 || V::WARP_KEYS <= 16, "a warp's keys must be in one cache");
  const bool is_extra = at.is_extra(tile * V::TILE_KEYS + V::WARP_KEYS * warp_number());
  if (has_other_format<V>(is_extra))
    copy_packed_in_bulk<V, typename V::ExtraFormat>(stage, inputs.extra.cache, slot_of, barrier);
  else
    copy_packed_in_bulk<V, typename V::Format>(stage, cache_in_first_format<V>(inputs, is_extra), slot_of, barrier);
}

// A warp widens eight keys of one chunk, or one of two PARTS of each.
template <typename V, int PARTS, typename Row>
KW_DEVICE void widen_key(const uint4* staged, const uint2* apart, bool is_extra, Row row, uint32_t part = 0) {
  const uint32_t share = threadIdx.x / 8 % 4;
  if (has_other_format<V>(is_extra))
    V::ExtraFormat::template widen<PARTS>(staged, apart, row, share, part);
  else
    V::Format::template widen<PARTS>(staged, apart, row, share, part);
}
