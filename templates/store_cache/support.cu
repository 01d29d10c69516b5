// What the tuner needs beside the kernel that stores packed tokens: a reference, and inputs.
#include "caches/formats.cuh"
#include "common/random.cuh"

using Format = ${c.format};
using Slot = ${c.slot_type};

// A thread for each token.
extern "C" __global__ void store_reference(const uint16_t* ckv, int64_t ckv_token, const uint16_t* kpe, int64_t kpe_token,
                                           uint8_t* bytes, int64_t page_stride, int64_t slot_stride, int page_size,
                                           int64_t, int64_t slot_count, const Slot* slots, int) {
  const int64_t token = blockIdx.x, slot = slots[token];
  if (slot < 0 || slot >= slot_count) return;
  const Cache cache = {bytes, page_stride, slot_stride, nullptr, 0, 0, 0, Divisor::constant(page_size)};
  Format::store_plainly({ckv + token * ckv_token, kpe + token * kpe_token, ${s.power_of_two}},
                        TokenBytes::find<Format>(cache, slot));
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
