// Inputs for tuning. Values are already normally distributed; these functions make the indices and the packed caches,
// and spoil what a hostile case needs spoilt. The script lists the profiles and the hostile cases in the order of these
// enums.
#pragma once
#include "caches/quantize.cuh"
#include "call.cuh"
#include "common/random.cuh"

enum Profile { SCATTERED, SORTED, RUNS, SHARED, PADDED, RAGGED, ALIKE };
enum Hostile { HOLES, NO_KEYS, LAST_KEYS, FIRST_KEYS, REPEATS, HUGE_LOGITS };

// Calls work(a list, whether it has lengths, 0 or 1) for each list.
template <typename S, typename Work>
KW_DEVICE void for_each_list(const Inputs& inputs, Work work) {
  work(inputs.first, S::HAS_LENGTHS, 0);
  if constexpr (S::EXTRA_TOPK > 0) work(inputs.extra, S::HAS_EXTRA_LENGTHS, 1);
}

// A block for each token.
template <typename SlotAt>
KW_DEVICE void write_row(const List& list, const Token& token, bool has_lengths, int length, SlotAt slot_at) {
  for (int position = threadIdx.x; position < list.width; position += blockDim.x)
    const_cast<int*>(list.indices.of(token))[position] = slot_at(position);
  if (has_lengths && threadIdx.x == 0 && token.step == 0) const_cast<int*>(list.lengths)[token.sequence] = length;
}

// Numbers that cover 0 to 1 evenly, in no order.
KW_DEVICE float spread(int64_t sequence) { return (sequence * 0x9e3779b9u + 0x80000000u) % (1ll << 32) * 0x1p-32f; }

// From 2 to the width, evenly in the logarithm: mostly short, with a few long ones.
KW_DEVICE int padded_length(int64_t sequence, int width) {
  return min(width, (int)(2 * exp2f(spread(sequence) * log2f(width / 2.0f))));
}

// From a 16th of the width to 16 times it, evenly in the logarithm: half of the rows are full.
KW_DEVICE int ragged_length(int64_t sequence, int width) {
  return min(width, (int)(1 + width * exp2f(8 * spread(sequence) - 4)));
}

// Each four neighbouring rows have 60% of their slots in common, and draw the rest from as many as a row has.
KW_DEVICE uint64_t alike_entry(uint64_t row, int position, uint32_t width) {
  const uint32_t common = width * 3 / 5, place = shuffle(position, width, row);
  return row / 4 * 2 * width + (place < common ? place : width + shuffle(place, width, ~row));
}

KW_DEVICE int profile_slot(int profile, const List& list, int64_t rotation, uint64_t row, int length, int position) {
  const uint32_t slots = list.cache.slots, pages = max(slots / 64, 1), width = list.width;
  const uint64_t entry = row * width + position;
  switch (profile) {
    case SORTED:
      return (uint64_t)position * slots / width + scramble(entry) % max(slots / width, 1);
    case RUNS:
      return (64 * shuffle(row * cdiv(width, 64) + position / 64, pages, 1) + position % 64) % slots;
    case SHARED:
      return shuffle(rotation * 2 * width + shuffle(position, 2 * width, row), slots, 1);
    case PADDED:
      return position < length ? (int)((64 * shuffle(row, pages, 1) + position) % slots) : -1;
    case ALIKE:
      return shuffle(alike_entry(row, position, width), slots, 1);
    default:
      return position < length ? (int)shuffle(entry, slots, 1) : -1;
  }
}

template <typename S>
KW_DEVICE void write_indices(const Inputs& inputs, int rotation, int profile) {
  const Token token(blockIdx.x, inputs.steps);
  const uint64_t row = (uint64_t)rotation * gridDim.x + blockIdx.x;
  for_each_list<S>(inputs, [&](const List& list, bool has_lengths, int) {
    const int length = profile == PADDED   ? padded_length(token.sequence, list.width)
                       : profile == RAGGED ? ragged_length(token.sequence, list.width)
                                           : list.width;
    write_row(list, token, has_lengths, length,
              [&](int position) { return profile_slot(profile, list, rotation, row, length, position); });
  });
}

// Hostile rows name only odd slots, and the even ones hold NaN and infinity. A cache of one slot keeps it finite.
// Neighbouring rows draw half of their slots from one small pool.
KW_DEVICE bool is_spoilt(int64_t slot, int64_t slots) { return slot % 2 == 0 && slots > 1; }

KW_DEVICE int hostile_slot(int kind, const List& list, bool may_mask, int64_t token, int position) {
  const int64_t slots = list.cache.slots;
  const uint32_t luck = scramble(token * list.width + position);
  const int past = min(slots, (int64_t)0x7fffffff);
  const int outside[4] = {-1, slots > past ? -2 : past, (int)0x80000000, slots > past ? -3 : 0x7fffffff};
  const uint32_t anywhere = luck & 16 ? luck >> 5 : scramble(token / 8 * 65536 + (luck >> 5) % list.width);
  const int named = slots > 1 ? 2 * ((kind == REPEATS ? token + luck % 3 : anywhere) % (slots / 2)) + 1 : 0;
  const bool masked = kind == NO_KEYS || (kind == LAST_KEYS && position < list.width - 3) ||
                      (kind == FIRST_KEYS && position >= 19) ||
                      (kind == HOLES && (position < list.width / 3 || luck % 7 < 2 || position / 16 % 8 == 5));
  return masked && may_mask ? outside[luck >> 2 & 3] : named;
}

// Every kind of row but the last is mixed into every case, so that neighbouring tokens differ, and so do a token's
// lists.
template <typename S>
KW_DEVICE void write_hostile_indices(const Inputs& inputs, int kind) {
  const Token token(blockIdx.x, inputs.steps);
  for_each_list<S>(inputs, [&](const List& list, bool has_lengths, int which) {
    const int own_kind = kind == HUGE_LOGITS ? kind : (kind + blockIdx.x + which * (blockIdx.x / 5)) % HUGE_LOGITS;
    const int width = list.width, some_lengths[] = {width - width / 5, width, width + 7, 5, width / 2 + 1, 0, -3};
    const int length = has_lengths ? some_lengths[(kind + (3 + which) * token.sequence) % 7] : width;
    write_row(list, token, has_lengths, length, [&](int position) {
      return position < length ? hostile_slot(own_kind, list, !S::FULL, blockIdx.x, position) : 0;
    });
  });
}

// Whole multiples of `unit` make every dot product exact, so that logits near 1e4 still have one right answer.
template <typename Element>
KW_DEVICE uint32_t coarsen(uint32_t pair, float unit) {
  const float2 both = Element::unpack(pair);
  return Element::pack(rintf(4 * both.x) * unit, rintf(4 * both.y) * unit);
}

// A packed cache starts as random bytes. A warp quantizes normal values into one slot, or spoils it. Runs of 16 values
// differ in size, and so do their scales. `kind` is a hostile case, or -1.
template <typename Format>
KW_DEVICE void write_packed_token(const Cache& cache, int64_t slot, int kind, int which) {
  const TokenBytes to = TokenBytes::find<Format>(cache, slot);
  if (kind >= 0 && is_spoilt(slot, cache.slots)) {
    for (int i = lane_number(); i < Format::BYTES / 8; i += 32) reinterpret_cast<int64_t*>(to.together)[i] = -1;
    if (lane_number() < Format::APART_BYTES) to.apart[lane_number()] = 0xff;
    return;
  }
  const uint64_t seed = (2 * slot + which) * 1024 + 32 * lane_number();
  const float size = scramble(seed + 31) % 4 ? 0.5f : 2;
  const auto normal = [&](int i) {
    const uint32_t bits = scramble(seed + i);
    return size * (((bits & 1023) + (bits >> 10 & 1023) + (bits >> 20 & 1023)) / 512.0f - 3);
  };
  const auto pair = [&](int i) {
    const uint32_t both = BFloat16::pack(normal(2 * i), normal(2 * i + 1));
    return kind == HUGE_LOGITS ? coarsen<BFloat16>(both, 0.25f) : both;
  };
  const LaneValues values = {
      {pair(0), pair(1), pair(2), pair(3), pair(4), pair(5), pair(6), pair(7)}, pair(8), kind == HUGE_LOGITS};
  Format::store(values, to.together, to.apart);
}

template <typename S>
KW_DEVICE void spoil_plain_token(const Cache& cache, int64_t slot, int kind) {
  for (int i = lane_number(); i < (LATENT + S::ROPE) / 2; i += 32) {
    uint32_t* pair =
        i < LATENT / 2 ? (uint32_t*)cache.latent_of(slot) + i : (uint32_t*)cache.rope_of(slot) + i - LATENT / 2;
    if (is_spoilt(slot, cache.slots))
      *pair = S::Element::pack(KW_INFINITY - KW_INFINITY, KW_INFINITY);
    else if (kind == HUGE_LOGITS)
      *pair = coarsen<typename S::Element>(*pair, 0.25f);
  }
}

// A plain cache needs this only for a hostile case.
template <typename S>
KW_DEVICE void write_caches(const Inputs& inputs, int kind) {
  const int warps = blockDim.x / 32;
  for_each_list<S>(inputs, [&](const List& list, bool, int which) {
    for (int64_t slot = blockIdx.x * warps + warp_number(); slot < list.cache.slots; slot += gridDim.x * warps) {
      if constexpr (!S::IS_PACKED)
        spoil_plain_token<S>(list.cache, slot, kind);
      else if (which == 0)
        write_packed_token<typename S::Format>(list.cache, slot, kind, which);
      else
        write_packed_token<typename S::ExtraFormat>(list.cache, slot, kind, which);
    }
  });
}

// A block for each head of each token.
template <typename S>
KW_DEVICE void magnify(const Inputs& inputs) {
  const Token token(blockIdx.x / S::HEADS, inputs.steps);
  const int head = blockIdx.x % S::HEADS;
  for (int i = threadIdx.x; i < (LATENT + S::ROPE) / 2; i += blockDim.x) {
    uint32_t* pair = i < LATENT / 2 ? (uint32_t*)inputs.queries.latent.of(token, head) + i
                                    : (uint32_t*)inputs.queries.rope.of(token, head) + i - LATENT / 2;
    *pair = coarsen<typename S::Element>(*pair, 256);
  }
}
