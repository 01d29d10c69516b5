// Inputs for tuning. Values are already normally distributed; these kernels make the indices, and spoil what a hostile
// case needs spoilt. The script lists the profiles and the hostile cases in the order of these enums.
#pragma once
#include "common/random.cuh"

enum Profile { SCATTERED, SORTED, RUNS, SHARED, PADDED };
enum Hostile { HOLES, NO_KEYS, LAST_KEYS, FIRST_KEYS, REPEATS, HUGE_LOGITS };

// From 2 to TOPK, evenly in the logarithm: mostly short, with a few long ones.
KW_DEVICE int padded_length(int64_t token) {
  const float place = (token * 0x9e3779b9u + 0x80000000u) % (1ll << 32) * 0x1p-32f;
  return min(TOPK, (int)(2 * exp2f(place * log2f(TOPK / 2.0f))));
}

KW_DEVICE int profile_slot(int profile, uint32_t slots, int64_t rotation, int64_t tokens, int64_t token, int position) {
  const uint64_t row = rotation * tokens + token, entry = row * TOPK + position;
  const uint32_t pages = max(slots / 64, 1);
  switch (profile) {
    case SORTED:
      return (uint64_t)position * slots / TOPK + scramble(entry) % max(slots / TOPK, 1);
    case RUNS:
      return (64 * shuffle(row * cdiv(TOPK, 64) + position / 64, pages, 1) + position % 64) % slots;
    case SHARED:
      return shuffle(rotation * 2 * TOPK + shuffle(position, 2 * TOPK, row), slots, 1);
    case PADDED:
      return position < padded_length(token) ? int((64 * shuffle(row, pages, 1) + position) % slots) : -1;
    default:
      return shuffle(entry, slots, 1);
  }
}

extern "C" __global__ void make_indices(int* indices, int64_t indices_token, int* lengths, int64_t slots, int tokens,
                                        int rotation, int profile) {
  const int64_t token = blockIdx.x;
  for (int position = threadIdx.x; position < TOPK; position += blockDim.x)
    indices[token * indices_token + position] = profile_slot(profile, slots, rotation, tokens, token, position);
  if (HAS_LENGTHS && threadIdx.x == 0) lengths[token] = profile == PADDED ? padded_length(token) : TOPK;
}

// Hostile rows name only odd slots, and the even ones hold NaN and infinity. A cache of one slot keeps it finite.
KW_DEVICE bool is_spoilt(int64_t slot, int64_t slots) { return slot % 2 == 0 && slots > 1; }

KW_DEVICE int hostile_slot(int kind, int64_t slots, int64_t token, int position) {
  const uint32_t luck = scramble(token * TOPK + position);
  const int past = min(slots, (int64_t)0x7fffffff);
  const int outside[4] = {-1, slots > past ? -2 : past, (int)0x80000000, slots > past ? -3 : 0x7fffffff};
  const int named = slots > 1 ? 2 * ((kind == REPEATS ? token + luck % 3 : luck >> 4) % (slots / 2)) + 1 : 0;
  const bool masked = kind == NO_KEYS || (kind == LAST_KEYS && position < TOPK - 3) ||
                      (kind == FIRST_KEYS && position >= 19) ||
                      (kind == HOLES && (position < TOPK / 3 || luck % 7 < 2 || position / 16 % 8 == 5));
  return masked && !FULL ? outside[luck >> 2 & 3] : named;
}

// Every kind of row but the last is mixed into every case, so that neighbouring tokens differ.
extern "C" __global__ void make_hostile_indices(int* indices, int64_t indices_token, int* lengths, int64_t slots,
                                                int kind) {
  const int64_t token = blockIdx.x;
  const int own_kind = kind == HUGE_LOGITS ? kind : (kind + token) % HUGE_LOGITS;
  const int some_lengths[] = {TOPK - TOPK / 5, TOPK, TOPK + 7, 5, TOPK / 2 + 1, 0, -3};
  const int length = HAS_LENGTHS ? some_lengths[(kind + 3 * token) % 7] : TOPK;
  for (int position = threadIdx.x; position < TOPK; position += blockDim.x)
    indices[token * indices_token + position] = position < length ? hostile_slot(own_kind, slots, token, position) : 0;
  if (HAS_LENGTHS && threadIdx.x == 0) lengths[token] = length;
}

// Whole multiples of `unit` make every dot product exact, so that logits near 1e4 still have one right answer.
KW_DEVICE uint32_t coarsen(uint32_t pair, float unit) {
  const float2 both = Element::unpack(pair);
  return Element::pack(rintf(4 * both.x) * unit, rintf(4 * both.y) * unit);
}

// An FP8 cache starts as random bytes. This makes each of a token's words what a quantizer might have left there, or
// spoils it. `kind` is a hostile case, or -1.
KW_DEVICE uint32_t packed_word(int kind, int64_t slot, int64_t slots, int word) {
  const uint32_t luck = scramble(slot * 256 + word);
  const auto normal = [&](int i) {
    const uint32_t bits = scramble(luck + (1ull << 32) * i);
    return ((bits & 1023) + (bits >> 10 & 1023) + (bits >> 20 & 1023)) / 512.0f - 3;
  };
  const auto value = [&](int i) { return kind == HUGE_LOGITS ? rintf(4 * normal(i)) / 4 : normal(i); };
  if (kind >= 0 && is_spoilt(slot, slots)) return word % 2 ? 0x7f80ffff : ~0u;
  if (word >= 4 * PACKED_ROPE) return Element::pack(value(0), value(1));
  if (word >= 4 * PACKED_SCALES)
    return __float_as_uint((kind == HUGE_LOGITS ? 1 + luck % 2 : 0.5f + luck * 0x1p-32f) / 128);
  return E4M3::narrow(128 * value(0), 128 * value(1)) | E4M3::narrow(128 * value(2), 128 * value(3)) << 16;
}

extern "C" __global__ void make_packed_cache(ATTENTION_INPUTS, int kind) {
  for (int64_t slot = blockIdx.x; slot < slots; slot += gridDim.x)
    for (int word = threadIdx.x; word < 4 * PACKED_VECTORS; word += blockDim.x)
      ((uint32_t*)ATTENTION_CACHE.packed_of(slot))[word] = packed_word(kind, slot, slots, word);
}

extern "C" __global__ void spoil_cache(ATTENTION_INPUTS, int kind) {
  const Cache cache = ATTENTION_CACHE;
  const uint32_t nan_and_infinity = Element::pack(KW_INFINITY - KW_INFINITY, KW_INFINITY);
  for (int64_t slot = blockIdx.x; slot < slots; slot += gridDim.x) {
    for (int i = threadIdx.x; i < (LATENT + ROPE) / 2; i += blockDim.x) {
      uint32_t* pair =
          i < LATENT / 2 ? (uint32_t*)cache.latent_of(slot) + i : (uint32_t*)cache.rope_of(slot) + i - LATENT / 2;
      if (is_spoilt(slot, slots))
        *pair = nan_and_infinity;
      else if (kind == HUGE_LOGITS)
        *pair = coarsen(*pair, 0.25f);
    }
  }
}

extern "C" __global__ void magnify_queries(ATTENTION_INPUTS) {
  const Queries queries = ATTENTION_QUERIES;
  const int token = blockIdx.x / HEADS, head = blockIdx.x % HEADS;
  for (int i = threadIdx.x; i < (LATENT + ROPE) / 2; i += blockDim.x) {
    uint32_t* pair = i < LATENT / 2 ? (uint32_t*)queries.latent_of(token, head) + i
                                    : (uint32_t*)queries.rope_of(token, head) + i - LATENT / 2;
    *pair = coarsen(*pair, 256);
  }
}
