// What the tuner needs beside the kernel that stores the indexer's keys: a reference, and inputs.
#include "plain.cuh"

constexpr int PAGE_SIZE = ${s.page_size};
using Key = ${s.dtype};
using Slot = ${c.slot_type};

extern "C" __global__ void keys_reference(const Key* keys, int64_t keys_token, uint8_t* cache, int64_t cache_page,
                                          int64_t slot_count, const Slot* slots, int) {
  const int64_t token = blockIdx.x, slot = slots[token];
  if (slot < 0 || slot >= slot_count) return;
  uint8_t* page = cache + slot / PAGE_SIZE * cache_page;
  const float scale = quantize_plainly(keys + token * keys_token, ${s.power_of_two}, page + slot % PAGE_SIZE * WIDTH);
  reinterpret_cast<float*>(page + PAGE_SIZE * WIDTH)[slot % PAGE_SIZE] = scale;
}

// Distinct slots, as far as there are any. A hostile batch also skips some tokens.
extern "C" __global__ void make_keys(Key* keys, int64_t keys_token, Slot* slots, int64_t slot_count, int rotation,
                                     int hostile) {
  const int64_t token = blockIdx.x, reachable = min(slot_count, (int64_t)1 << 30);
  const Slot outside = token % 2 || reachable < slot_count ? -1 : slot_count;
  const bool is_skipped = token >= reachable || (hostile && token % 5 == 4);
  if (threadIdx.x == 0) slots[token] = is_skipped ? outside : (Slot)shuffle(token, reachable, rotation);
  if (hostile) spoil(keys + token * keys_token, token, threadIdx.x);
}
