// What the tuner needs beside sparse attention itself: a reference, inputs, and a probe of the memory's speed.
#include "common/launch.cuh"
#include "common/mma.cuh"

using Element = ${c.element};
constexpr int HEADS = ${s.heads}, TOPK = ${s.topk}, ROPE = ${s.rope}, PAGE_SIZE = ${s.page_size};
constexpr bool HAS_LENGTHS = ${s.lengths}, HAS_SINK = ${s.sink}, NATURAL_LOG = ${s.log_base == "e"};
constexpr bool FULL = ${s.full}, FP8 = ${c.fp8};

#include "shape.cuh"
#include "reference.cuh"
#include "inputs.cuh"

// Reads each named slot once and computes nothing. A warp takes ROWS entries of one row.
extern "C" __global__ void read_slots(ATTENTION_INPUTS, int tokens, uint32_t* never_written) {
  constexpr int ROWS = 2, WARPS_A_ROW = cdiv(TOPK, ROWS);
  const Cache cache = ATTENTION_CACHE;
  const int64_t warp = ((int64_t)blockIdx.x * blockDim.x + threadIdx.x) / 32, token = warp / WARPS_A_ROW;
  const int lane = threadIdx.x % 32, first = warp % WARPS_A_ROW * ROWS;

  let_next_kernel_start();
  wait_for_previous_kernel();
  if (token >= tokens) return;
  const int length = HAS_LENGTHS ? min(lengths[token], TOPK) : TOPK;
  int named[ROWS];
  uint4 read[ROWS][3] = {};
  for (int i = 0; i < ROWS; i++) named[i] = first + i < length ? indices[token * indices_token + first + i] : -1;
  for (int i = 0; i < ROWS; i++) {
    if (!cache.holds(named[i])) continue;
    if constexpr (FP8) {
      read[i][0] = cache.packed_of(named[i])[lane];
      if (32 + lane < PACKED_VECTORS) read[i][1] = cache.packed_of(named[i])[32 + lane];
      continue;
    }
    read[i][0] = reinterpret_cast<const uint4*>(cache.latent_of(named[i]))[lane];
    read[i][1] = reinterpret_cast<const uint4*>(cache.latent_of(named[i]))[32 + lane];
    if (lane < ROPE / 8) read[i][2] = reinterpret_cast<const uint4*>(cache.rope_of(named[i]))[lane];
  }
  uint32_t folded = 0;
  for (const auto& row : read)
    for (const uint4& v : row) folded ^= v.x ^ v.y ^ v.z ^ v.w;
  if (folded == 0x9e3779b9u) *never_written = folded;  // keeps the compiler from dropping the reads
}
