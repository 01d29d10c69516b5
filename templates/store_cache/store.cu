// Quantizes new tokens into a packed cache. A token whose slot is outside the cache is skipped.
//
//   warp  one token
//   lane  16 latent values, and two RoPE values
#include "caches/formats.cuh"
#include "common/launch.cuh"

using Format = ${c.format};
constexpr int WARPS = ${v.warps};

extern "C" __global__ void __launch_bounds__(32 * WARPS, 1)
    store_cache(const uint16_t* ckv, int64_t ckv_token, const uint16_t* kpe, int64_t kpe_token, uint8_t* bytes,
                int64_t page_stride, int64_t slot_stride, int page_size, int64_t page_inverse, int64_t slot_count,
                const ${c.slot_type}* slots, int tokens) {
  const int64_t token = (int64_t)blockIdx.x * WARPS + warp_number();
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (token >= tokens) return;

  const uint4* latent = reinterpret_cast<const uint4*>(ckv + token * ckv_token) + 2 * lane_number();
  const uint4 a = load_global(latent), b = load_global(latent + 1);
  const uint32_t rope = Format::ROPE ? load_global(reinterpret_cast<const int*>(kpe + token * kpe_token) + lane_number()) : 0;
  const uint64_t slot = slots[token];
  if (slot >= slot_count) return;

  const uint64_t page = slot >> 31 ? slot / page_size : Divisor::passed(page_size, page_inverse).quotient(slot);
  const Cache own = {bytes + page * page_stride, 0, slot_stride, nullptr, 0, 0, 0, Divisor::passed(page_size, page_inverse)};
  const uint32_t within = slot - page * page_size;
  Format::store({{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}, rope, ${s.power_of_two}},
                const_cast<uint8_t*>(own.packed_of<Format>(within)), const_cast<uint8_t*>(own.apart_of<Format>(within)));
}
