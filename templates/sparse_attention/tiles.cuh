// How the work is divided, and how shared memory is laid out.
#pragma once

constexpr int THREADS = 32 * WARPS;
constexpr int BLOCK_HEADS = HEADS < 16 ? HEADS : 16;
constexpr int HEAD_GROUPS = cdiv(HEADS, 16);
constexpr int HALVES = HEADS > 8 ? 2 : 1;  // whether a lane's second head, g + 8, exists at all

constexpr int SPLIT_CHUNKS = cdiv(cdiv(TOPK, 16), SPLITS);
constexpr int TILES = cdiv(16 * SPLIT_CHUNKS, TILE_KEYS);
constexpr int SLOT_WORDS = cdiv(TILES * TILE_KEYS, 32);
static_assert(TILES <= 64, "one 64-bit word says which tiles have keys");
static_assert(TILE_KEYS % (4 * WARPS) == 0, "a pair of warps scores 8 keys at a time");
static_assert(TILE_KEYS <= 32, "a tile's values must fit in registers, and its valid bits in a word");

// A vector is 16 bytes: 8 elements.
constexpr int VECTORS = LATENT / 8;
constexpr int KEY_VECTORS = VECTORS + ROPE / 8;
constexpr int PITCH = KEY_VECTORS + (SWIZZLE == Swizzle::padded);
static_assert(!BULK || SWIZZLE != Swizzle::permuted, "a bulk copy cannot reorder a row");

// Where one of a key's vectors is. Padding or permuting puts the same vector of 8 keys in 8 different banks.
KW_DEVICE int vector_place(int key, int vector) { return SWIZZLE == Swizzle::permuted ? vector ^ (key & 7) : vector; }

// A masked key's row is either made finite, or never read as a value: 0 x NaN is NaN.
constexpr bool REDIRECTS = MASK == Mask::skip || MASK == Mask::predicate;

// In a cluster, block r merges heads r, r + SPLITS, and so on.
constexpr int OWNED_HEADS = cdiv(BLOCK_HEADS, SPLITS);
constexpr int INBOX_ROWS = MERGE == Merge::cluster ? OWNED_HEADS * SPLITS : 1;

// Bulk copies leave one block barrier a tile, so a fast warp may write the next scores while a slow one reads.
constexpr int SCORE_BUFFERS = BULK && TILES > 1 ? 2 : 1;

struct Shared {
  uint4 keys[STAGES][TILE_KEYS][PITCH];
  uint4 zeros[VECTORS];  // read in place of a masked key's values
  uint4 queries[8 * HALVES][KEY_VECTORS + 1];
  float4 scores[SCORE_BUFFERS][2][TILE_KEYS / 8][32];  // of each half of the columns, in fragment order
  uint4 inbox_values[INBOX_ROWS][VECTORS];
  int slots[32 * SLOT_WORDS];            // this split's share of the row, with -1 for a masked key
  uint64_t arrived[STAGES], inbox_full;  // barriers
  float inbox_logs[INBOX_ROWS];
  uint32_t valid[SLOT_WORDS];  // a bit for each of the slots
};
static_assert(sizeof(Shared) <= SMEM_BYTES, "the script must reserve all of Shared");

KW_DEVICE int lane_id() { return threadIdx.x % 32; }
KW_DEVICE int warp_id() { return threadIdx.x / 32; }
KW_DEVICE int lowest_bit(uint64_t bits) {
  return TILES == 1 ? 0 : (TILES <= 32 ? __ffs((uint32_t)bits) : __ffsll(bits)) - 1;
}

// What this block works on. Splits are neighbours, so that they can form a cluster.
struct Place {
  const int split = blockIdx.x % SPLITS;
  const int first_head = blockIdx.x / SPLITS % HEAD_GROUPS * 16;
  const int64_t token = blockIdx.x / (SPLITS * HEAD_GROUPS);

  // A lane's head, which may be past the last.
  KW_DEVICE int head(int half) const { return first_head + lane_id() / 4 + 8 * half; }
  KW_DEVICE bool has(int head) const { return HEADS % (8 * HALVES * HEAD_GROUPS) == 0 || head < HEADS; }
  KW_DEVICE int heads() const { return HEAD_GROUPS == 1 ? HEADS : min(16, HEADS - first_head); }
  KW_DEVICE int64_t row(int head) const { return token * HEADS + head; }
};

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
