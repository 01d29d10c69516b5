// How shared memory is laid out.
#pragma once

constexpr int BLOCK_HEADS = HEADS < 16 ? HEADS : 16;
static_assert(TILE_KEYS % (4 * WARPS) == 0, "a pair of warps scores 8 keys at a time");
static_assert(TILE_KEYS <= 32, "a tile's values must fit in registers, and its valid bits in a word");

constexpr int PITCH = KEY_VECTORS + (SWIZZLE == Swizzle::padded);
static_assert(!BULK || FP8 || SWIZZLE != Swizzle::permuted, "a bulk copy cannot reorder a row");

// Where one of a key's vectors is. Padding or permuting puts the same vector of 8 keys in 8 different banks.
KW_DEVICE int vector_place(int key, int vector) { return SWIZZLE == Swizzle::permuted ? vector ^ (key & 7) : vector; }

// A masked key's row is either made finite, or never read as a value: 0 x NaN is NaN.
constexpr bool REDIRECTS = MASK == Mask::skip || MASK == Mask::predicate;

// In a cluster, block r merges heads r, r + SPLITS, and so on.
constexpr int OWNED_HEADS = cdiv(BLOCK_HEADS, SPLITS);
constexpr int INBOX_ROWS = MERGE == Merge::cluster ? OWNED_HEADS * SPLITS : 1;

// Bulk copies leave one block barrier a tile, so a fast warp may write the next scores while a slow one reads.
constexpr int SCORE_BUFFERS = BULK && !FP8 && TILES > 1 ? 2 : 1;

struct Shared {
  uint4 keys[FP8 ? 1 : STAGES][TILE_KEYS][PITCH];
  uint4 packed[FP8 ? STAGES * TILE_KEYS * PACKED_VECTORS : 8];  // the stages of an FP8 cache, widened into keys[0]
  uint4 zeros[VECTORS];                                         // read in place of a masked key's values
  uint4 queries[8 * HALVES][KEY_VECTORS + 1];
  float4 scores[SCORE_BUFFERS][2][TILE_KEYS / 8][32];  // of each half of the columns, in fragment order
  uint4 inbox_values[INBOX_ROWS][VECTORS];
  uint64_t arrived[STAGES], inbox_full;  // barriers
  float inbox_logs[INBOX_ROWS];
  Slots named;
};
static_assert(sizeof(Shared) <= SMEM_BYTES, "the script must reserve all of Shared");

// Touches no global memory, so it can run while the previous kernel ends. A block barrier must follow.
KW_DEVICE void prepare_shared(Shared& shared) {
  if (REDIRECTS && threadIdx.x < VECTORS) shared.zeros[threadIdx.x] = {};
  if constexpr (BULK) {
    if (threadIdx.x < STAGES) barrier_init(shared_address(&shared.arrived[threadIdx.x]), WARPS);
  }
  if constexpr (MERGE == Merge::cluster) {
    if (threadIdx.x == 0) barrier_init(shared_address(&shared.inbox_full), 1);
  }
  if constexpr (BULK || MERGE == Merge::cluster) barrier_publish();
  if constexpr (MERGE == Merge::cluster) cluster_arrive();
}
