#include "common/tensor_map.cuh"

// Brings a row into dynamic shared memory. tests/stand_in has its own.
template <int BOX>
__device__ const float* fetch_row(const TensorMap& x, int row, int cols) {
  extern __shared__ __align__(128) float values[];
  __shared__ uint64_t landed;
  const uint32_t barrier = shared_address(&landed);
  barrier_init(barrier, 1);
  barrier_publish();
  barrier_expect(barrier, cdiv(cols, BOX) * BOX * 4);
  for (int col = 0; col < cols; col += BOX) load_box(shared_address(values + col), x, {row, col}, barrier);
  barrier_wait(barrier, 0);
  return values;
}

// The driver gives a cooperative grid, and no other, the address of its barrier in these registers.
__device__ bool is_cooperative() {
  uint32_t high, low;
  asm("mov.u32 %0, %%envreg1; mov.u32 %1, %%envreg2;" : "=r"(high), "=r"(low));
  return high | low;
}

#include "filter.cuh"
