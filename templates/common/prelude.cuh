// What NVRTC lacks without the toolkit's headers.
#pragma once

using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned int;
#ifdef __CUDACC_RTC__  // as libcu++ has them, which a template may include too
using int64_t = long long;
using uint64_t = unsigned long long;
#else
using int64_t = long;
using uint64_t = unsigned long;
#endif

#define KW_DEVICE __device__ __forceinline__
#define KW_INFINITY __int_as_float(0x7f800000)

constexpr uint32_t ALL_LANES = ~0u;
constexpr float LOG2_E = 1.4426950408889634f;
constexpr float LN_2 = 0.6931471805599453f;

__host__ __device__ constexpr int cdiv(int a, int b) { return (a + b - 1) / b; }

// 2^x, with -inf giving 0.
KW_DEVICE float exp2_fast(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

// The address that instructions on shared memory take.
KW_DEVICE uint32_t shared_address(const void* pointer) { return (uint32_t)__cvta_generic_to_shared(pointer); }
