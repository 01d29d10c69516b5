#include <cuda_bf16.h>

extern "C" __global__ void product_reference(const nv_bfloat16* a, const nv_bfloat16* b, nv_bfloat16* c) {
  const long long row = blockIdx.x, col = blockIdx.y * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int i = 0; i < DEPTH; i++) sum += float(a[row * DEPTH + i]) * float(b[col * DEPTH + i]);
  c[row * COLS + col] = sum;
}
