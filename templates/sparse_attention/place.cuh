// How the work is divided. An item is one split of one token's row, for one group of heads.
#pragma once
#include "common/warp.cuh"

constexpr int HEAD_GROUPS = cdiv(HEADS, GROUP_HEADS);
constexpr int GROUP_WARPS = GROUP_HEADS / 16;  // neighbouring warps that each hold 16 of the group's heads
constexpr int HALVES = HEADS > 8 ? 2 : 1;      // whether a lane's second head, g + 8, exists at all

constexpr int SPLIT_CHUNKS = cdiv(cdiv(TOPK, 16), SPLITS);
constexpr int TILES = cdiv(16 * SPLIT_CHUNKS, TILE_KEYS);
static_assert(TILES <= 64, "one 64-bit word says which tiles have keys");

// Neighbouring items are those that may form a cluster: the splits of a group, or two groups that share a gather.
struct Place {
  const int split, first_head;
  const int64_t token;

  KW_DEVICE explicit Place(uint32_t item)
      : split((SHARERS == 1 ? item : item / HEAD_GROUPS) % SPLITS),
        first_head((SHARERS == 1 ? item / SPLITS : item) % HEAD_GROUPS * GROUP_HEADS),
        token(item / (SPLITS * HEAD_GROUPS)) {}

  // A lane's head, which may be past the last.
  KW_DEVICE int head(int half) const {
    return first_head + warp_number() % GROUP_WARPS * 16 + lane_number() / 4 + 8 * half;
  }
  KW_DEVICE bool has(int head) const { return HEADS % (8 * HALVES * GROUP_WARPS * HEAD_GROUPS) == 0 || head < HEADS; }
  KW_DEVICE int heads() const { return HEAD_GROUPS == 1 ? HEADS : min(GROUP_HEADS, HEADS - first_head); }
  KW_DEVICE int64_t row(int head) const { return token * HEADS + head; }
};
