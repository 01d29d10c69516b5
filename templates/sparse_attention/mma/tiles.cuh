// How shared memory is laid out. scripts/kernels/common/attention_mma.lua adds up the same sizes.
#pragma once
#include "../planned/run.cuh"
#include "../slots.cuh"
#include "common/copy.cuh"
#include "common/launch.cuh"

namespace mma {

// Where one of a key's vectors is. Padding or permuting puts the same vector of 8 keys in 8 different banks.
template <typename V>
KW_DEVICE int vector_place(int key, int vector) {
  return V::SWIZZLE == Swizzle::permuted ? vector ^ (key & 7) : vector;
}

// A masked key's row is either made finite, or never read as a value: 0 x NaN is NaN.
template <typename V>
constexpr bool REDIRECTS = V::MASK == Mask::skip || V::MASK == Mask::predicate;

// Of each half of the columns, in fragment order.
template <typename V>
using Scores = float4[2][V::TILE_KEYS / 8][32];

template <typename V>
struct Shared {
  static_assert(V::TILE_KEYS % (4 * V::WARPS) == 0, "a pair of warps scores 8 keys at a time");
  static_assert(V::TILE_KEYS <= 32, "a tile's values must fit in registers, and its valid bits in a word");
  static_assert(!V::BULK || V::IS_PACKED || V::SWIZZLE != Swizzle::permuted, "a bulk copy cannot reorder a row");

  uint4 keys[V::IS_PACKED ? 1 : V::STAGES][V::TILE_KEYS][V::PITCH];
  uint4 packed[V::IS_PACKED ? V::STAGES * V::TILE_KEYS * V::STAGED_VECTORS : 8];  // widened into keys[0]
  uint4 zeros[VECTORS];  // read in place of a masked key's values
  uint4 queries[8 * V::HALVES][V::KEY_VECTORS + 1];
  Scores<V> scores[V::SCORE_BUFFERS];
  uint4 inbox_values[V::INBOX_ROWS][VECTORS];
  uint64_t arrived[V::STAGES], inbox_full;  // barriers
  float inbox_logs[V::INBOX_ROWS];
  RunScratch scratch;
  Slots<V> named;
};

// Touches no global memory, so it can run while the previous kernel ends. A block barrier must follow.
template <typename V>
KW_DEVICE void prepare_shared(Shared<V>& shared) {
  static_assert(sizeof shared <= V::SMEM_BYTES, "the script must reserve all of Shared");
  if (REDIRECTS<V> && threadIdx.x < VECTORS) shared.zeros[threadIdx.x] = {};
  if constexpr (V::BULK) {
    if (threadIdx.x < V::STAGES) barrier_init(shared_address(&shared.arrived[threadIdx.x]), V::WARPS);
  }
  if constexpr (V::MERGE == Merge::cluster) {
    if (threadIdx.x == 0) barrier_init(shared_address(&shared.inbox_full), 1);
  }
  if constexpr (V::BULK || V::MERGE == Merge::cluster) barrier_publish();
  if constexpr (V::MERGE == Merge::cluster) cluster_arrive();
}

}  // namespace mma
