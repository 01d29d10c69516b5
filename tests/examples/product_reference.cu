// One thread for each element of c.
#include "common/mma.cuh"

constexpr int N = ${s.n}, K = ${s.k};

__global__ void product_reference(const uint16_t* a, long long a_row, const uint16_t* b, uint16_t* c, int m) {
  const long long row = blockIdx.x * 16 + threadIdx.x % 16, col = blockIdx.y * 32 + threadIdx.y * 2 + threadIdx.x / 16;
  if (row >= m || col >= N) return;
  float sum = 0;
  for (int i = 0; i < K; i += 8) {
    const uint4 x = *(const uint4*)(a + row * a_row + i), y = *(const uint4*)(b + col * K + i);
    const uint32_t xs[] = {x.x, x.y, x.z, x.w}, ys[] = {y.x, y.y, y.z, y.w};
    for (int j = 0; j < 4; j++) {
      const float2 p = BFloat16::unpack(xs[j]), q = BFloat16::unpack(ys[j]);
      sum += p.x * q.x + p.y * q.y;
    }
  }
  c[row * N + col] = BFloat16::pack(sum, 0);
}
