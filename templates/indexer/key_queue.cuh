// A warp's own copies of its keys, some steps ahead of their use. No other warp reads them, so no barrier is needed.
#pragma once
#include "batch.cuh"
#include "common/copy.cuh"
#include "common/memory.cuh"
#include "common/warp.cuh"
#include "common/wgmma.cuh"

// A key, or a head of a query, is this many operands of a multiply.
constexpr int SLICES = KEY_BYTES / 32;

// Where load_matrices finds this lane's row of 16 rows by 32 bytes.
KW_DEVICE uint32_t fragment_offset(int slice) {
  return swizzled_offset(lane_number() % 16, 2 * slice + lane_number() / 16);
}

// TILES times 16 keys, in registers. Lane 4g + t finishes the score of key 8t + g, if there is one.
template <int TILES>
struct Keys {
  uint4 codes[TILES][SLICES];
  float scale;
  bool is_missing;  // their page is outside the cache

  static KW_DEVICE int own() { return threadIdx.x % (2 * TILES) * 8 + lane_number() / 4; }
  static KW_DEVICE bool has_own() { return threadIdx.x % 4 < 2 * TILES; }

  // Of key 8t + g, for any t. Every lane must call.
  KW_DEVICE float scale_of(int t) const { return __shfl_sync(ALL_LANES, scale, t, 4); }

  // relu(scale * dot) is |scale| * relu(dot) once the codes carry the scale's sign. Half of |scale| is kept, for twice_relu.
  KW_DEVICE void move_signs_to_codes() {
    const uint32_t negative = __ballot_sync(ALL_LANES, __float_as_int(scale) < 0);
    scale = 0.5f * fabsf(scale);
    if (__builtin_expect(negative == 0, true)) return;
#pragma unroll
    for (int tile = 0; tile < TILES; tile++) {
      const uint32_t pair = negative >> (lane_number() / 4 * 4 + 2 * tile);
      const uint32_t upper = pair % 2 * 0x80808080, lower = pair / 2 % 2 * 0x80808080;
#pragma unroll
      for (uint4& four : codes[tile]) four = {four.x ^ upper, four.y ^ lower, four.z ^ upper, four.w ^ lower};
    }
  }
};

// The warp's keys are `count` runs of RUN, which start at `first` and then every STRIDE positions.
template <typename Batch, int TILES, int STAGES, int STRIDE, bool EVICT_FIRST>
class KeyQueue {
 public:
  static constexpr int RUN = 16 * TILES;
  static_assert(Batch::PAGE_SIZE % RUN == 0, "a run lies in one page");

  // Codes start at a multiple of 1024 bytes.
  using Codes = uint8_t[STAGES][RUN * KEY_BYTES];
  using Scales = float[STAGES][RUN];

  // Asks for the first pages' numbers, and does not wait for them.
  KW_DEVICE KeyQueue(Codes& codes, Scales& scales, const Batch& batch, int source, int first, int count)
      : batch(batch),
        own_fragment(in_register(shared_address(codes) + fragment_offset(0))),
        own_chunk(in_register(shared_address(codes) + swizzled_offset(lane_number() / 8, lane_number() % 8))),
        scales(shared_address(scales)),
        source(source),
        first(first),
        count(count) {
    read_table();
  }

  // Commits STAGES groups of copies.
  KW_DEVICE void fill() {
#pragma unroll
    for (int i = 0; i < STAGES; i++) refill(i);
  }

  KW_DEVICE void take(Keys<TILES>& keys) {
    copy_wait<STAGES - 1>();
    __syncwarp();
#pragma unroll
    for (int slice = 0; slice < SLICES; slice++) {
      const uint32_t from = (own_fragment + stage * RUN * KEY_BYTES) ^ swizzled_offset(0, 2 * slice);
#pragma unroll
      for (int tile = 0; tile < TILES; tile++) keys.codes[tile][slice] = load_matrices(from + 16 * tile * KEY_BYTES);
    }
    keys.scale = load_shared_float(scales_at(stage) + 4 * keys.own());
    keys.is_missing = Batch::PAGED && missing >> stage & 1;
    __syncwarp();
    refill(stage);
    stage = stage + 1 < STAGES ? stage + 1 : 0;
    keys.move_signs_to_codes();
  }

 private:
  const Batch& batch;
  const uint32_t own_fragment, own_chunk;  // the first codes that this lane loads and copies, in stage 0
  const uint32_t scales;
  const int source, first, count;
  uint32_t next = 0, stage = 0;
  int pages = 0;         // a lane for each of 32 runs
  uint32_t missing = 0;  // a bit for each stage

  KW_DEVICE uint32_t scales_at(int stage) const { return scales + stage * RUN * 4; }

  KW_DEVICE void read_table() {
    if constexpr (Batch::PAGED) {
      const uint32_t position = first + (next + lane_number()) * STRIDE;
      pages = -1;
      if (next + lane_number() < count && position < batch.most_length)
        pages = load_global(batch.entry(source, position));
    }
  }

  static KW_DEVICE void copy(uint32_t to, const void* from) {
    if constexpr (EVICT_FIRST)
      copy_async(to, from, l2_policy<true>());
    else
      copy_async(to, from);
  }

  // ptxas makes an illegal instruction of a copy with a cache policy, if it takes part of the destination from a
  // uniform register.
  static KW_DEVICE uint32_t whole(uint32_t to) { return EVICT_FIRST ? in_register(to) : to; }

  // What is not copied keeps older bytes. A key's score depends on no other key, and nobody reads those keys' scores.
  KW_DEVICE void copy_run(int stage, const KeyRun& run) const {
    const int lane = lane_number(), key = lane / 8;
    const uint32_t to = STAGES == 1 ? own_chunk : whole(own_chunk + stage * RUN * KEY_BYTES);
    const uint32_t four_keys_on = to ^ swizzled_offset(4, 0);
    const uint8_t* from = opaque(opaque(run.codes) + 16u * lane);
#pragma unroll
    for (int i = 0; i < RUN / 4; i++)
      if (Batch::PAGED || key + 4 * i < run.count)
        copy((i % 2 ? four_keys_on : to) + i / 2 * 8 * KEY_BYTES, from + 4 * i * KEY_BYTES);
    if constexpr (Batch::PAGED) {
      const uint32_t scales_to = whole(scales_at(stage) + 16 * lane);
      if (lane < RUN / 4) copy(scales_to, opaque(run.scales) + 4u * lane);
    } else {
      if (lane < run.count) copy_async_narrow<4>(scales_at(stage) + 4 * lane, run.scales + lane);
    }
  }

  KW_DEVICE void refill(int stage) {
    if (next < count) {
      const int page = Batch::PAGED ? __shfl_sync(ALL_LANES, pages, next % 32) : 0;
      const KeyRun run = batch.run(source, page, first + next * STRIDE, RUN);
      missing = missing & ~(1u << stage) | (uint32_t)(run.count == 0) << stage;
      if (run.count > 0) copy_run(stage, run);
      if (++next % 32 == 0) read_table();
    }
    copy_commit();
  }
};
