// A block is one warp, and takes pieces of 32 values in turn: first to sum them, then to store them less the mean.
#include <cooperative_groups.h>

#include "common/tensor_map.cuh"

struct Tensors {
  int rows;
  TensorMap x;
  float* y;
  int pieces;
};

template <typename Visit>
__device__ void for_each_value(const Tensors& t, uint32_t barrier, uint32_t& parity, Visit visit) {
  __shared__ __align__(128) float piece[32];
  for (int row = blockIdx.x; row < t.rows; row += gridDim.x) {
    for (int i = 0; i < t.pieces; i++, parity ^= 1) {
      if (threadIdx.x == 0) {
        fence_before_bulk_copy();
        barrier_expect(barrier, sizeof piece);
        load_box(shared_address(piece), t.x, {row, i, 0}, barrier);
      }
      barrier_wait(barrier, parity);
      visit(((long long)row * t.pieces + i) * 32 + threadIdx.x, piece[threadIdx.x]);
      __syncthreads();
    }
  }
}

__global__ void centre(const __grid_constant__ Tensors t, double* total) {
  __shared__ uint64_t landed;
  uint32_t parity = 0;
  double sum = 0;
  if (threadIdx.x == 0) barrier_init(shared_address(&landed), 1), barrier_publish();
  __syncthreads();
  for_each_value(t, shared_address(&landed), parity, [&](long long, float x) { sum += x; });
  atomicAdd(total, sum);
  cooperative_groups::this_grid().sync();
  const float mean = *total / (32.0 * t.rows * t.pieces);
  for_each_value(t, shared_address(&landed), parity, [&](long long at, float x) { t.y[at] = x - mean; });
}

__global__ void centre_reference(const float* x, long long x_row, float* y, int rows, int cols) {
  const long long count = (long long)rows * cols;
  double sum = 0;
  for (long long i = 0; i < count; i++) sum += x[i / cols * x_row + i % cols];
  for (long long i = 0; i < count; i++) y[i] = x[i / cols * x_row + i % cols] - (float)(sum / count);
}
