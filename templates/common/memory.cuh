// Loads and stores that stay where they are written. In a kernel that lasts microseconds, a load that the
// compiler moves down to its first use costs a whole trip to memory.
#pragma once
#include "common/prelude.cuh"

// Hides how a pointer was made, so that constant offsets from it become immediates instead of more arithmetic.
template <typename T>
KW_DEVICE T* opaque(T* pointer) {
  asm("" : "+l"(pointer));
  return pointer;
}

// Keeps what is worked out from a value inside its loop, where there are no registers to hold that across the loop.
KW_DEVICE uint32_t afresh(uint32_t value) {
  asm volatile("" : "+r"(value));
  return value;
}

// Dynamic shared memory. The shuffle keeps its address in a register: on sm_90, ptxas would otherwise work it out again
// at each use, from a special register that is slow to read.
template <typename T>
KW_DEVICE T& dynamic_shared() {
  extern __shared__ __align__(1024) uint8_t memory[];
  return *static_cast<T*>(__cvta_shared_to_generic(__shfl_sync(ALL_LANES, shared_address(memory), 0)));
}

KW_DEVICE int load_global(const int* from) {
  int value;
  asm volatile("ld.global.b32 %0, [%1];" : "=r"(value) : "l"(from) : "memory");
  return value;
}

KW_DEVICE float load_global(const float* from) { return __int_as_float(load_global((const int*)from)); }

KW_DEVICE uint4 load_global(const uint4* from) {
  uint4 v;
  asm volatile("ld.global.v4.b32 {%0,%1,%2,%3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(from)
               : "memory");
  return v;
}

// If COHERENT, never from L1, which may hold what an earlier kernel has since changed.
template <bool COHERENT>
KW_DEVICE int load_word(const int* from) {
  if constexpr (!COHERENT) return load_global(from);
  int value;
  asm volatile("ld.relaxed.gpu.global.b32 %0, [%1];" : "=r"(value) : "l"(from) : "memory");
  return value;
}

// This cannot change what a later load gives, so it may come before wait_for_previous_kernel.
KW_DEVICE void prefetch_to_l2(const void* from) { asm volatile("prefetch.global.L2 [%0];" ::"l"(from) : "memory"); }

KW_DEVICE void prefetch_to_l1(const void* from) { asm volatile("prefetch.global.L1 [%0];" ::"l"(from) : "memory"); }

KW_DEVICE void store_global(uint32_t* to, uint32_t value) {
  asm volatile("st.global.b32 [%0], %1;" ::"l"(to), "r"(value) : "memory");
}

KW_DEVICE void store_global(uint4* to, const uint4& v) {
  asm volatile("st.global.v4.b32 [%0], {%1,%2,%3,%4};" ::"l"(to), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w) : "memory");
}

// Without a branch.
KW_DEVICE void store_global_if(bool wanted, float* to, float value) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.f32 [%0], %1; }" ::"l"(to), "f"(value),
               "r"((uint32_t)wanted)
               : "memory");
}

KW_DEVICE float load_shared_float(uint32_t from) {
  float value;
  asm volatile("ld.shared.f32 %0, [%1];" : "=f"(value) : "r"(from) : "memory");
  return value;
}

KW_DEVICE uint4 load_shared(uint32_t from) {
  uint4 v;
  asm volatile("ld.shared.v4.b32 {%0,%1,%2,%3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "r"(from)
               : "memory");
  return v;
}

KW_DEVICE float4 load_shared_floats(uint32_t from) {
  const uint4 v = load_shared(from);
  return {__uint_as_float(v.x), __uint_as_float(v.y), __uint_as_float(v.z), __uint_as_float(v.w)};
}

KW_DEVICE void store_shared_floats(uint32_t to, const float4& v) {
  asm volatile("st.shared.v4.f32 [%0], {%1,%2,%3,%4};" ::"r"(to), "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w) : "memory");
}

KW_DEVICE void store_shared(uint32_t to, const uint4& v) {
  asm volatile("st.shared.v4.b32 [%0], {%1,%2,%3,%4};" ::"r"(to), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w) : "memory");
}

// These need no branch.
KW_DEVICE void store_global_if(bool wanted, int* to, int value) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.b32 [%0], %1; }" ::"l"(to), "r"(value),
               "r"((uint32_t)wanted)
               : "memory");
}

KW_DEVICE void store_global_if(bool wanted, uint8_t* to, uint32_t value) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.u8 [%0], %1; }" ::"l"(to), "r"(value),
               "r"((uint32_t)wanted)
               : "memory");
}
