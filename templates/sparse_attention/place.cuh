// An item of work, for one group of heads. Under the fixed schedule it is one split of one token's row. Under the
// planned ones it is a stretch of a list, as planned/lists.cuh describes.
#pragma once
#include "call.cuh"
#include "common/warp.cuh"

// What says where a planned item's result goes.
struct Piece {
  static constexpr int WHOLE = -1;

  int list;
  // WHOLE, or its place among the call's partial results. If V::RELAYS, it is instead how many later pieces this one
  // takes in, and 0 for one that is handed on.
  int number;
};

// What is left of a planned item's entries. A block stages V::TILES tiles of them at a time, which is a batch.
struct Stretch {
  const int* slots;
  int entries;
  int extra_start;  // the first that is in the second cache
};

// Neighbouring items are those that may form a cluster: the splits of a group.
template <typename V>
struct Place {
  static constexpr int GROUP_WARPS = V::GROUP_HEADS / 16;  // neighbouring warps that each hold 16 of the group's heads
  static constexpr int BATCH = V::TILES * V::TILE_KEYS;

  const int split, first_head;
  const int64_t number;  // of the token in the call
  const Token token;
  const int piece = 0;
  const int united_heads = 0;  // the heads of the tokens that share a list count on from the first token's
  Stretch stretch = {};

  KW_DEVICE Place(uint32_t item, const Divisor& steps)
      : split(item % V::SPLITS),
        first_head(item / V::SPLITS % V::HEAD_GROUPS * V::GROUP_HEADS),
        number(item / (V::SPLITS * V::HEAD_GROUPS)),
        token(number, steps) {}

  KW_DEVICE Place(const Piece& piece, int tokens, const Divisor& steps)
      : split(0),
        first_head(blockIdx.x % V::HEAD_GROUPS * V::GROUP_HEADS),
        number(piece.list * V::UNITED),
        token(number, steps),
        piece(piece.number),
        united_heads(min(V::UNITED, tokens - (int)number) * V::HEADS) {}

  // Whether the item has all of its rows' keys, and so writes the output itself.
  KW_DEVICE bool is_whole() const { return V::MERGE == Merge::cuts ? piece == Piece::WHOLE : V::MERGE == Merge::none; }

  KW_DEVICE bool is_last_batch() const { return !V::HAS_BATCHES || stretch.entries <= BATCH; }
  KW_DEVICE bool next_batch() {
    if (is_last_batch()) return false;
    stretch = {stretch.slots + BATCH, stretch.entries - BATCH, stretch.extra_start - BATCH};
    return true;
  }

  // A lane's head, which may be past the last.
  KW_DEVICE int head(int half) const {
    return first_head + warp_number() % GROUP_WARPS * 16 + lane_number() / 4 + 8 * half;
  }
  KW_DEVICE bool has(int head) const {
    if (V::UNITED > 1) return head < united_heads;
    return V::HEADS % (8 * V::HALVES * GROUP_WARPS * V::HEAD_GROUPS) == 0 || head < V::HEADS;
  }
  KW_DEVICE int heads() const { return V::HEAD_GROUPS == 1 ? V::HEADS : min(V::GROUP_HEADS, V::HEADS - first_head); }
  KW_DEVICE int64_t row(int head) const { return number * V::HEADS + head; }
  KW_DEVICE int64_t partial_row(int head) const { return V::IS_PLANNED ? piece * V::LIST_ROWS + head : row(head); }

  // Where the split's entry number `local` is in the token's row.
  KW_DEVICE int position(int local) const { return position_in(local, split); }
  static KW_DEVICE int position_in(int local, int split) {
    return 16 * (V::INTERLEAVED ? local / 16 * V::SPLITS + split : split * V::SPLIT_CHUNKS + local / 16) + local % 16;
  }

  // It is the same for all 16 entries of a chunk.
  KW_DEVICE bool is_extra(int local) const {
    return V::EXTRA_TOPK > 0 && (V::IS_PLANNED ? local >= stretch.extra_start : position(local) >= V::EXTRA_START);
  }
};
