// Multiplies on the tensor cores, and does nothing else. Each warp does ROUNDS products of 16 x 128 outputs, whose sums
// run over 32 bytes. tuner/ceiling.c defines THREADS, ROUNDS and INSTRUCTION, and for wgmma its LAST_OPERANDS.

// Numbers of moderate size in every type. Zeros would draw less power, and so run at a higher clock than real data.
static __device__ unsigned noise(unsigned x) {
  x = (x ^ x >> 15) * 0x2c1b3c6du + 0x9e3779b9u;
  x = (x ^ x >> 12) * 0x297a2d39u;
  return ((x ^ x >> 15) & 0x83bf83bfu) | 0x3c003c00u;
}

#define SUMS_4(i) "+r"(sums[i]), "+r"(sums[i + 1]), "+r"(sums[i + 2]), "+r"(sums[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)

#ifdef LAST_OPERANDS

static __device__ void multiply(unsigned (&sums)[64], const uint4& a) {
  constexpr int WORDS = 128 * 32;  // b has 128 swizzled rows of 128 bytes, which serve four products
  __shared__ __align__(1024) unsigned b[WORDS];
  for (int i = threadIdx.x; i < WORDS; i += THREADS) b[i] = noise(~i);
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  const unsigned long long described = 1ull << 62 | 64ull << 32 | (__cvta_generic_to_shared(b) & 0x3ffff) / 16;

  for (int round = 0; round < ROUNDS; round += 16) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int i = 0; i < 16; i++)
      asm volatile(INSTRUCTION
                   " {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,"
                   "%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,"
                   "%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63}, {%64,%65,%66,%67}, %68, " LAST_OPERANDS
                   ";"
                   : SUMS_16(0), SUMS_16(16), SUMS_16(32), SUMS_16(48)
                   : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(described + 2 * (i % 4)));
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                 : SUMS_16(0), SUMS_16(16), SUMS_16(32), SUMS_16(48)::"memory");
  }
}

#else

static __device__ void multiply(unsigned (&sums)[64], const uint4& a) {
  unsigned b[17];
  for (int i = 0; i < 17; i++) b[i] = noise(~(17 * threadIdx.x + i));
  for (int round = 0; round < ROUNDS; round++) {
#pragma unroll
    for (int i = 0; i < 16; i++)
      asm volatile(INSTRUCTION " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                   : SUMS_4(4 * i)
                   : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b[i]), "r"(b[i + 1]));
  }
}

#endif

extern "C" __global__ void __launch_bounds__(THREADS) kw_ceiling(unsigned* never_written) {
  const unsigned first = 4 * threadIdx.x;
  unsigned sums[64] = {}, folded = 0;
  multiply(sums, {noise(first), noise(first + 1), noise(first + 2), noise(first + 3)});
  for (const unsigned sum : sums) folded ^= sum;
  if (folded == 0x9e3779b9u) *never_written = folded;
}
