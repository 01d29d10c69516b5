// Barriers for part of a block, or for threads that do not all wait. `name` is 1 to 15, since __syncthreads has 0. One
// ends once `threads`, a multiple of 32, have arrived or begun to wait.
#pragma once
#include "common/prelude.cuh"

KW_DEVICE void named_barrier_arrive(int name, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

KW_DEVICE void named_barrier_wait(int name, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(name), "r"(threads) : "memory");
}
