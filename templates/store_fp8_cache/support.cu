// What the tuner needs beside the kernel that stores FP8 tokens: a reference, and inputs.
#include "common/fp8.cuh"
#include "common/random.cuh"

constexpr int PAGE_SIZE = ${s.page_size};
using Slot = ${c.slot_type};

// A thread for each scale.
extern "C" __global__ void store_reference(const uint16_t* ckv, int64_t ckv_token, const uint16_t* kpe, int64_t kpe_token,
                                           uint8_t* cache, int64_t cache_page, int64_t cache_slot, int64_t slot_count,
                                           const Slot* slots, int) {
  const int64_t token = blockIdx.x, slot = slots[token], group = threadIdx.x;
  if (slot < 0 || slot >= slot_count) return;
  uint8_t* to = cache + slot / PAGE_SIZE * cache_page + slot % PAGE_SIZE * cache_slot;
  const auto value = [&](int i) { return BFloat16::unpack(ckv[token * ckv_token + 128 * group + i]).x; };

  float largest = 1e-4f;
  for (int i = 0; i < 128; i++) largest = value(i) != value(i) || fabsf(value(i)) > largest ? fabsf(value(i)) : largest;
  const float scale = largest * (1 / 448.0f);
  for (int i = 0; i < 128; i++) to[128 * group + i] = E4M3::narrow_by_hand(value(i) / scale);
  reinterpret_cast<float*>(to + 512)[group] = scale;
  for (int i = 16 * group; i < 16 * group + 16; i++) reinterpret_cast<uint16_t*>(to + 528)[i] = kpe[token * kpe_token + i];
}

// Distinct slots, as far as there are any. A hostile batch skips some tokens, and holds zeros and any bits at all.
extern "C" __global__ void make_tokens(uint16_t* ckv, int64_t ckv_token, Slot* slots, int64_t slot_count, int rotation,
                                       int hostile) {
  const int64_t token = blockIdx.x;
  const bool skipped = token >= slot_count || (hostile && token % 5 == 4);
  if (threadIdx.x == 0) slots[token] = !skipped ? (Slot)shuffle(token, slot_count, rotation) : token % 2 ? -1 : (Slot)slot_count;
  const uint32_t luck = scramble(token * 512 + threadIdx.x), group = threadIdx.x / 128;
  if (hostile && group < 3) ckv[token * ckv_token + threadIdx.x] = group == 0 ? 0 : group == 1 ? luck : luck & 0xbfff;
}
