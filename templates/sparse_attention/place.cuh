// How the work is divided. An item is one split of one token's row, for one group of heads.
#pragma once
#include "call.cuh"
#include "common/warp.cuh"

// Neighbouring items are those that may form a cluster: the splits of a group, or two groups that share a gather.
template <typename V>
struct Place {
  static constexpr int GROUP_WARPS = V::GROUP_HEADS / 16;  // neighbouring warps that each hold 16 of the group's heads

  const int split, first_head;
  const int64_t number;  // of the token in the call
  const Token token;

  KW_DEVICE Place(uint32_t item, const Divisor& steps)
      : split((V::SHARERS == 1 ? item : item / V::HEAD_GROUPS) % V::SPLITS),
        first_head((V::SHARERS == 1 ? item / V::SPLITS : item) % V::HEAD_GROUPS * V::GROUP_HEADS),
        number(item / (V::SPLITS * V::HEAD_GROUPS)),
        token(number, steps) {}

  // A lane's head, which may be past the last.
  KW_DEVICE int head(int half) const {
    return first_head + warp_number() % GROUP_WARPS * 16 + lane_number() / 4 + 8 * half;
  }
  KW_DEVICE bool has(int head) const {
    return V::HEADS % (8 * V::HALVES * GROUP_WARPS * V::HEAD_GROUPS) == 0 || head < V::HEADS;
  }
  KW_DEVICE int heads() const { return V::HEAD_GROUPS == 1 ? V::HEADS : min(V::GROUP_HEADS, V::HEADS - first_head); }
  KW_DEVICE int64_t row(int head) const { return number * V::HEADS + head; }

  // Where the split's entry number `local` is in the token's row.
  KW_DEVICE int position(int local) const { return position_in(local, split); }
  static KW_DEVICE int position_in(int local, int split) {
    return 16 * (V::INTERLEAVED ? local / 16 * V::SPLITS + split : split * V::SPLIT_CHUNKS + local / 16) + local % 16;
  }

  // It is the same for all 16 entries of a chunk.
  KW_DEVICE bool is_extra(int local) const { return V::EXTRA_TOPK > 0 && position(local) >= V::EXTRA_START; }
};
