// Order between kernels, and between the blocks of a cluster.
#pragma once
#include "common/prelude.cuh"

// A kernel that is launched as `dependent` must call this before it reads or writes global memory.
KW_DEVICE void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Once every block has called this or ended, a dependent kernel may start, and run up to its own wait.
KW_DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Clusters need sm_90. Every thread of the cluster arrives, then waits.

// Says only that this block is running, which it must be before another block touches its shared memory.
KW_DEVICE void cluster_arrive_relaxed() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }

// Makes this thread's earlier writes visible to the threads that wait.
KW_DEVICE void cluster_arrive() { asm volatile("barrier.cluster.arrive.release;" ::: "memory"); }

KW_DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait.acquire;" ::: "memory"); }

// The same place in the shared memory of the block with this rank.
template <typename T>
KW_DEVICE T* in_cluster_block(T* local, uint32_t rank) {
  T* remote;
  asm("mapa.u64 %0, %1, %2;" : "=l"(remote) : "l"(local), "r"(rank));
  return remote;
}
