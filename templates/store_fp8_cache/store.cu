// Quantizes new tokens into a cache of 656-byte FP8 tokens. A token whose slot is outside the cache is skipped.
//
//   warp  one token
//   lane  16 latent values, so eight lanes share a scale; and two RoPE values
#include "common/fp8.cuh"
#include "common/launch.cuh"
#include "common/memory.cuh"

constexpr int PAGE_SIZE = ${s.page_size}, WARPS = ${v.warps};

extern "C" __global__ void __launch_bounds__(32 * WARPS, 1)
    store_fp8_cache(const uint16_t* ckv, int64_t ckv_token, const uint16_t* kpe, int64_t kpe_token, uint8_t* cache,
                    int64_t cache_page, int64_t cache_slot, int64_t slot_count, const ${c.slot_type}* slots, int tokens) {
  const int64_t token = (int64_t)blockIdx.x * WARPS + threadIdx.x / 32;
  const int lane = threadIdx.x % 32;
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (token >= tokens) return;

  const uint4* latent = reinterpret_cast<const uint4*>(ckv + token * ckv_token) + 2 * lane;
  const uint4 a = load_global(latent), b = load_global(latent + 1);
  const int rope = load_global(reinterpret_cast<const int*>(kpe + token * kpe_token) + lane);
  const uint64_t slot = slots[token];
  const uint32_t pairs[] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};

  uint32_t largest = 0;  // as bits, among which a NaN is the largest
#pragma unroll
  for (uint32_t pair : pairs) largest = max(largest, max(pair << 16 & 0x7fffffff, pair & 0x7fff0000));
#pragma unroll
  for (int step = 1; step < 8; step *= 2) largest = max(largest, __shfl_xor_sync(ALL_LANES, largest, step));
  // PyTorch divides a tensor on a GPU by a number as a product with its reciprocal.
  const float scale = __uint_as_float(max(largest, __float_as_uint(1e-4f))) * (1 / E4M3::LARGEST);

  uint32_t codes[4] = {};
#pragma unroll
  for (int i = 0; i < 8; i++) {
    const float2 both = BFloat16::unpack(pairs[i]);
    codes[i / 2] |= E4M3::narrow(both.x / scale, both.y / scale) << i % 2 * 16;
  }
  if (slot >= slot_count) return;
  uint8_t* to = cache + slot / PAGE_SIZE * cache_page + slot % PAGE_SIZE * cache_slot;
  reinterpret_cast<uint4*>(to)[lane] = {codes[0], codes[1], codes[2], codes[3]};
  if (lane % 8 == 0) reinterpret_cast<float*>(to + 512)[lane / 8] = scale;
  reinterpret_cast<int*>(to + 528)[lane] = rope;
}
