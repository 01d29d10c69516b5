// Quantizes new keys into the indexer's cache, whose page has every slot's codes and then every slot's scale. A key
// whose slot is outside the cache is skipped.
#include "common/launch.cuh"
#include "quantize.cuh"

constexpr int PAGE_SIZE = ${s.page_size}, THREADS = ${v.threads};

extern "C" __global__ void __launch_bounds__(THREADS)
    store_indexer_keys(const ${s.dtype}* keys, int64_t keys_token, uint8_t* cache, int64_t cache_page,
                       int64_t slot_count, const ${c.slot_type}* slots, int tokens) {
  const int token = blockIdx.x * (THREADS / LANES) + threadIdx.x / LANES, lane = threadIdx.x % LANES;
  wait_for_previous_kernel();
  let_next_kernel_start();

  const auto values = load_own_values(keys + token * keys_token, token < tokens);
  const uint64_t slot = token < tokens ? slots[token] : -1;
  const Quantized key = quantize<${s.power_of_two}>(values);
  if (slot >= slot_count) return;
  uint8_t* page = cache + slot / PAGE_SIZE * cache_page;
  reinterpret_cast<uint2*>(page + slot % PAGE_SIZE * WIDTH)[lane] = key.codes;
  if (lane == 0) reinterpret_cast<float*>(page + PAGE_SIZE * WIDTH)[slot % PAGE_SIZE] = key.scale;
}
