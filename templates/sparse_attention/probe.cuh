// Reads each named slot once and computes nothing: the memory's floor.
#pragma once
#include "call.cuh"
#include "common/launch.cuh"
#include "common/warp.cuh"

// A lane's share of a token. A cache that is aligned to 8 bytes alone is read from the next multiple of 16.
template <typename S, typename Format>
KW_DEVICE void read_token(const Cache& cache, uint32_t slot, uint4 (&read)[3]) {
  const int lane = lane_number();
  if constexpr (S::IS_PACKED) {
    const uint4* from = reinterpret_cast<const uint4*>((uint64_t)(cache.packed_of<Format>(slot) + 8) & ~15ull);
    const int count = Format::BYTES / 16 - !cache.is_aligned;
    if (lane < count) read[0] = from[lane];
    if (32 + lane < count) read[1] = from[32 + lane];
    if (lane < Format::APART_BYTES) read[2].x = cache.apart_of<Format>(slot)[lane];
  } else {
    read[0] = reinterpret_cast<const uint4*>(cache.latent_of(slot))[lane];
    read[1] = reinterpret_cast<const uint4*>(cache.latent_of(slot))[32 + lane];
    if (lane < S::ROPE / 8) read[2] = reinterpret_cast<const uint4*>(cache.rope_of(slot))[lane];
  }
}

// A warp takes two entries of one row.
template <typename S>
KW_DEVICE void read_named_slots(const Inputs& inputs, int tokens, uint32_t* never_written) {
  constexpr int EACH = 2, WARPS_A_ROW = cdiv(S::ROW_WIDTH, EACH);
  const int64_t warp = ((int64_t)blockIdx.x * blockDim.x + threadIdx.x) / 32;
  const bool is_extra = S::EXTRA_TOPK > 0 && warp % WARPS_A_ROW * EACH >= S::EXTRA_START;
  const int first = warp % WARPS_A_ROW * EACH - is_extra * S::EXTRA_START;
  const Token token(warp / WARPS_A_ROW, inputs.steps);
  List list = inputs.first;
  if (is_extra) list = inputs.extra;

  let_next_kernel_start();
  wait_for_previous_kernel();
  if (warp / WARPS_A_ROW >= tokens) return;
  const bool has_lengths = is_extra ? S::HAS_EXTRA_LENGTHS : S::HAS_LENGTHS;
  const int length = has_lengths ? min(list.lengths[token.sequence], list.width) : list.width;
  int named[EACH];
  uint4 read[EACH][3] = {};
  for (int i = 0; i < EACH; i++) named[i] = first + i < length ? list.indices.of(token)[first + i] : -1;
  for (int i = 0; i < EACH; i++) {
    if (!list.cache.holds(named[i])) continue;
    if (has_other_format<S>(is_extra))
      read_token<S, typename S::ExtraFormat>(list.cache, named[i], read[i]);
    else
      read_token<S, typename S::Format>(list.cache, named[i], read[i]);
  }
  uint32_t folded = 0;
  for (const auto& row : read)
    for (const uint4& v : row) folded ^= v.x ^ v.y ^ v.z ^ v.w;
  if (folded == 0x9e3779b9u) *never_written = folded;  // keeps the compiler from dropping the reads
}
