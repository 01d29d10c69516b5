// Asynchronous multiplies by a warpgroup: four warps, of which warp w holds rows 16w to 16w + 15. Needs sm_90a.
//
// An accumulator is an array of the fragments of mma.cuh, one for each 8 columns.
#pragma once
#include "common/mma.cuh"

// An operand in shared memory has rows of 128 bytes, and starts at a multiple of 1024. This is where it keeps the
// 16-byte chunk `chunk` of a row.
KW_DEVICE uint32_t swizzled_offset(uint32_t row, uint32_t chunk) { return 128 * row + 16 * (chunk ^ row % 8); }

// Describes such an operand. Adding n to the result moves it on by 16 n bytes. The b of multiply_rows has
// its next 128 `panel_bytes` further on.
KW_DEVICE uint64_t describe_operand(uint32_t address, uint32_t panel_bytes = 0) {
  constexpr uint64_t SWIZZLE_128 = 1ull << 62, EIGHT_ROWS = 1024 / 16;
  return SWIZZLE_128 | EIGHT_ROWS << 32 | (panel_bytes / 16 << 16 | (address & 0x3ffff) / 16);
}

// A whole warpgroup gives up registers, or waits until it can take more. COUNT is what each thread then has.
template <int COUNT>
KW_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT>
KW_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

// The reverse of load_matrices.
KW_DEVICE void store_matrices(uint32_t row_address, const uint4& m) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(row_address), "r"(m.x), "r"(m.y),
               "r"(m.z), "r"(m.w)
               : "memory");
}

// By each thread that wrote an operand, before the barrier that hands it over.
KW_DEVICE void publish_operand() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Before a batch of multiplies, once its registers are ready.
KW_DEVICE void multiplies_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
KW_DEVICE void multiplies_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits until at most PENDING committed batches are still running.
template <int PENDING>
KW_DEVICE void multiplies_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving uses of an accumulator across a wait.
template <int N>
KW_DEVICE void pin(float4 (&d)[N]) {
#pragma unroll
  for (int i = 0; i < N; i++) asm volatile("" : "+f"(d[i].x), "+f"(d[i].y), "+f"(d[i].z), "+f"(d[i].w)::"memory");
}

#define KW_FRAGMENT(d, i) "+f"(d[i].x), "+f"(d[i].y), "+f"(d[i].z), "+f"(d[i].w)
#define KW_FRAGMENTS_4(d, i) KW_FRAGMENT(d, i), KW_FRAGMENT(d, i + 1), KW_FRAGMENT(d, i + 2), KW_FRAGMENT(d, i + 3)
#define KW_OPERANDS_16 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define KW_OPERANDS_32 KW_OPERANDS_16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define KW_OPERANDS_64                                               \
  KW_OPERANDS_32                                                     \
  ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47" \
  ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"

// d (64 x 16, 32 or 64) = a (64 x 32) b', plus d if ADD. b has a row for each column of d.
template <bool ADD>
KW_DEVICE void multiply_e4m3(float4 (&d)[2], const uint4& a, uint64_t b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n16k32.f32.e4m3.e4m3 {%0,%1,%2,%3,%4,%5,%6,%7}, {%8,%9,%10,%11}, %12, %13, 1, 1;"
      : KW_FRAGMENT(d, 0), KW_FRAGMENT(d, 1)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b), "n"((int)ADD));
}

template <bool ADD>
KW_DEVICE void multiply_e4m3(float4 (&d)[4], const uint4& a, uint64_t b) {
  asm volatile("wgmma.mma_async.sync.aligned.m64n32k32.f32.e4m3.e4m3 {" KW_OPERANDS_16
               "}, {%16,%17,%18,%19}, %20, %21, 1, 1;"
               : KW_FRAGMENTS_4(d, 0)
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b), "n"((int)ADD));
}

template <bool ADD>
KW_DEVICE void multiply_e4m3(float4 (&d)[8], const uint4& a, uint64_t b) {
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k32.f32.e4m3.e4m3 {" KW_OPERANDS_32
               "}, {%32,%33,%34,%35}, %36, %37, 1, 1;"
               : KW_FRAGMENTS_4(d, 0), KW_FRAGMENTS_4(d, 4)
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b), "n"((int)ADD));
}

#define KW_MULTIPLY(shape, ...)                                                        \
  if constexpr (IS_BFLOAT16<Element>)                                                  \
    asm volatile("wgmma.mma_async.sync.aligned." shape ".f32.bf16.bf16 " __VA_ARGS__); \
  else                                                                                 \
    asm volatile("wgmma.mma_async.sync.aligned." shape ".f32.f16.f16 " __VA_ARGS__)

// The same on 16-bit floats, where a is 64 x 16: in registers, as for mma.cuh, or in shared memory.
template <typename Element, bool ADD>
KW_DEVICE void multiply(float4 (&d)[4], const uint4& a, uint64_t b) {
  KW_MULTIPLY("m64n32k16",
              "{" KW_OPERANDS_16 "}, {%16,%17,%18,%19}, %20, %21, 1, 1, 0;" : KW_FRAGMENTS_4(d, 0) : "r"(a.x), "r"(a.y),
              "r"(a.z), "r"(a.w), "l"(b), "n"((int)ADD));
}

template <typename Element, bool ADD>
KW_DEVICE void multiply(float4 (&d)[8], const uint4& a, uint64_t b) {
  KW_MULTIPLY("m64n64k16", "{" KW_OPERANDS_32 "}, {%32,%33,%34,%35}, %36, %37, 1, 1, 0;" : KW_FRAGMENTS_4(d, 0),
              KW_FRAGMENTS_4(d, 4) : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b), "n"((int)ADD));
}

template <typename Element, bool ADD>
KW_DEVICE void multiply(float4 (&d)[4], uint64_t a, uint64_t b) {
  KW_MULTIPLY("m64n32k16", "{" KW_OPERANDS_16 "}, %16, %17, %18, 1, 1, 0, 0;" : KW_FRAGMENTS_4(d, 0) : "l"(a), "l"(b),
              "n"((int)ADD));
}

template <typename Element, bool ADD>
KW_DEVICE void multiply(float4 (&d)[8], uint64_t a, uint64_t b) {
  KW_MULTIPLY("m64n64k16", "{" KW_OPERANDS_32 "}, %32, %33, %34, 1, 1, 0, 0;" : KW_FRAGMENTS_4(d, 0),
              KW_FRAGMENTS_4(d, 4) : "l"(a), "l"(b), "n"((int)ADD));
}

// d (64 x 128) += a (64 x 16) b, where b is not transposed: it has 16 rows of 128 columns, in two panels.
template <typename Element>
KW_DEVICE void multiply_rows(float4 (&d)[16], uint64_t a, uint64_t b) {
  KW_MULTIPLY("m64n128k16", "{" KW_OPERANDS_64 "}, %64, %65, 1, 1, 1, 0, 1;" : KW_FRAGMENTS_4(d, 0),
              KW_FRAGMENTS_4(d, 4), KW_FRAGMENTS_4(d, 8), KW_FRAGMENTS_4(d, 12) : "l"(a), "l"(b));
}
