// A plain CUDA file that knows nothing of the tuner. The image has a border of FILTER - 1 pixels, to the right and below.
#include <cuda_runtime.h>
#include <stdio.h>

#define FILTER 7
#define BLOCK_X 16
#define BLOCK_Y 16
#define TILE_X 1  // pixels for each thread
#define TILE_Y 1

#define SPAN_X (BLOCK_X * TILE_X)
#define SPAN_Y (BLOCK_Y * TILE_Y)

__constant__ float d_filter[FILTER * FILTER];

__global__ void convolve(float* out, const float* image, int height, int width) {
  __shared__ float patch[SPAN_Y + FILTER - 1][SPAN_X + FILTER - 1];
  const int left = blockIdx.x * SPAN_X, top = blockIdx.y * SPAN_Y;

  for (int y = threadIdx.y; y < SPAN_Y + FILTER - 1 && top + y < height + FILTER - 1; y += BLOCK_Y)
    for (int x = threadIdx.x; x < SPAN_X + FILTER - 1 && left + x < width + FILTER - 1; x += BLOCK_X)
      patch[y][x] = image[(size_t)(top + y) * (width + FILTER - 1) + left + x];
  __syncthreads();

  float sums[TILE_Y][TILE_X] = {};
#pragma unroll
  for (int i = 0; i < FILTER; i++)
#pragma unroll
    for (int j = 0; j < FILTER; j++)
      for (int y = 0; y < TILE_Y; y++)
        for (int x = 0; x < TILE_X; x++)
          sums[y][x] += patch[threadIdx.y * TILE_Y + y + i][threadIdx.x + x * BLOCK_X + j] * d_filter[i * FILTER + j];

  for (int y = 0; y < TILE_Y; y++)
    for (int x = 0; x < TILE_X; x++) {
      const int row = top + threadIdx.y * TILE_Y + y, col = left + threadIdx.x + x * BLOCK_X;
      if (row < height && col < width) out[(size_t)row * width + col] = sums[y][x];
    }
}
