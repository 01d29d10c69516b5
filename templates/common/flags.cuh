// Counters in global memory, by which blocks of one kernel hand data to each other. With a barrier before the release
// and one after the acquire, a single thread can speak for its block.
#pragma once
#include "common/prelude.cuh"

// Adds one. Whoever sees that also sees what this thread did or saw before.
KW_DEVICE void release_count(int* counter) {
  asm volatile("red.release.gpu.global.add.s32 [%0], 1;" ::"l"(counter) : "memory");
}

KW_DEVICE int acquire_count(const int* counter) {
  int count;
  asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(count) : "l"(counter) : "memory");
  return count;
}
