// A block takes one row, and keeps it in registers: thread t has the groups of 8 elements t, t + THREADS, and so on.
#include <cuda_bf16.h>
#include <cuda_fp8.h>

#include "common/launch.cuh"

constexpr int COLS = ${s.cols}, THREADS = ${v.threads};
constexpr int GROUPS = COLS / 8, GROUPS_EACH = (GROUPS + THREADS - 1) / THREADS;
constexpr float LARGEST_CODE = 448;

struct alignas(16) Group {
  __nv_bfloat162 pairs[4];
};

struct alignas(8) Codes {
  __nv_fp8x2_e4m3 pairs[4];
};

// The sum of x and the largest y over the block.
static __device__ float2 reduce(float2 own) {
  __shared__ float2 warps[THREADS / 32];
  for (int step = 16; step > 0; step /= 2)
    own = {own.x + __shfl_xor_sync(~0u, own.x, step), fmaxf(own.y, __shfl_xor_sync(~0u, own.y, step))};
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = own;
  __syncthreads();
  float2 all = {0, 0};
  for (const float2 warp : warps) all = {all.x + warp.x, fmaxf(all.y, warp.y)};
  return all;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    add_norm_fp8(const Group* __restrict__ x, Group* __restrict__ residual, const Group* __restrict__ gain, float eps,
                 Codes* __restrict__ codes, float* __restrict__ scales) {
  const int64_t row = (int64_t)blockIdx.x * GROUPS;
  float2 gained[GROUPS_EACH][4];
  float squares = 0, largest = 0;

  wait_for_previous_kernel();
#pragma unroll
  for (int i = 0; i < GROUPS_EACH; i++) {
    const int at = i * THREADS + threadIdx.x;
    if (at >= GROUPS) continue;
    const Group added = x[row + at], gains = gain[at];
    Group sum = residual[row + at];
    for (int j = 0; j < 4; j++) {
      sum.pairs[j] = __hadd2(sum.pairs[j], added.pairs[j]);
      const float2 value = __bfloat1622float2(sum.pairs[j]), factor = __bfloat1622float2(gains.pairs[j]);
      gained[i][j] = {value.x * factor.x, value.y * factor.y};
      squares += value.x * value.x + value.y * value.y;
      largest = fmaxf(largest, fmaxf(fabsf(gained[i][j].x), fabsf(gained[i][j].y)));
    }
    residual[row + at] = sum;
  }

  const float2 all = reduce({squares, largest});
  const float norm = rsqrtf(all.x / COLS + eps), scale = fmaxf(all.y * norm, 1e-12f) / LARGEST_CODE;
  const float to_code = norm / scale;
  if (threadIdx.x == 0) scales[blockIdx.x] = scale;
#pragma unroll
  for (int i = 0; i < GROUPS_EACH; i++) {
    const int at = i * THREADS + threadIdx.x;
    if (at >= GROUPS) continue;
    Codes made;
    for (int j = 0; j < 4; j++)
      made.pairs[j] = __nv_fp8x2_e4m3(float2{gained[i][j].x * to_code, gained[i][j].y * to_code});
    codes[row + at] = made;
  }
}
