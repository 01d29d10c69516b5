// Tensor-core products of unsigned bytes with signed bytes, summed in 32 bits.
//
// Lane 4g + t holds bytes 4t to 4t + 3 of row g of each 8 x 16 quarter of `a`: top left, bottom left, top right, bottom
// right. Of each 16 x 8 tile of `c`, it holds columns 2t and 2t + 1 of row g, and then those of row g + 8.
#pragma once
#include "common/wgmma.cuh"

// c (16 x 8) += a (16 x 32) b (32 x 8). The lane holds bytes 4t to 4t + 3 of each half of b's column g. Needs sm_80.
KW_DEVICE void mma_u8_s8(int4& c, const uint4& a, uint32_t b0, uint32_t b1) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+r"(c.x), "+r"(c.y), "+r"(c.z), "+r"(c.w)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

// The rest is for a warpgroup, with the help of wgmma.cuh. Needs sm_90a.

// Four 8 x 8 matrices of 16-bit results. Lane 8m + c gives the address that column c of matrix m goes to.
KW_DEVICE void store_matrices_transposed(uint32_t address, const uint4& m) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(address), "r"(m.x), "r"(m.y),
               "r"(m.z), "r"(m.w)
               : "memory");
}

// Keeps the compiler from moving the code that makes or uses these registers across a fence or a wait.
template <typename Four>
KW_DEVICE void pin_words(Four& v) {
  asm volatile("" : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)::"memory");
}

#define KW_TILE(i) "+r"(c[i].x), "+r"(c[i].y), "+r"(c[i].z), "+r"(c[i].w)
#define KW_FOUR_TILES(i) KW_TILE(i), KW_TILE(i + 1), KW_TILE(i + 2), KW_TILE(i + 3)

// Starts c (64 x N) += a (64 x 32) b', for N of 32, 64 or 128. b has a row for each column of c.
KW_DEVICE void wgmma_u8_s8(int4 (&c)[4], const uint4& a, uint64_t b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n32k32.s32.u8.s8 "
      "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15},"
      "{%16,%17,%18,%19}, %20, 1;"
      : KW_FOUR_TILES(0)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b)
      : "memory");
}

KW_DEVICE void wgmma_u8_s8(int4 (&c)[8], const uint4& a, uint64_t b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n64k32.s32.u8.s8 "
      "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,"
      "%24,%25,%26,%27,%28,%29,%30,%31},"
      "{%32,%33,%34,%35}, %36, 1;"
      : KW_FOUR_TILES(0), KW_FOUR_TILES(4)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b)
      : "memory");
}

KW_DEVICE void wgmma_u8_s8(int4 (&c)[16], const uint4& a, uint64_t b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n128k32.s32.u8.s8 "
      "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,"
      "%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,"
      "%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63},"
      "{%64,%65,%66,%67}, %68, 1;"
      : KW_FOUR_TILES(0), KW_FOUR_TILES(4), KW_FOUR_TILES(8), KW_FOUR_TILES(12)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b)
      : "memory");
}

#undef KW_FOUR_TILES
#undef KW_TILE
