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

// A hint for sharing out work: numbers may have gaps, and a block may be moved.
KW_DEVICE uint32_t multiprocessor_number() {
  uint32_t number;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(number));
  return number;
}

// Clusters need sm_90.

// Every thread of the cluster arrives, then waits. That says only that each block is running, and has published its
// barriers, which must be so before another block writes to its shared memory.
KW_DEVICE void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
KW_DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// The same place in the shared memory of the block with this rank.
KW_DEVICE uint32_t in_cluster_block(uint32_t address, uint32_t rank) {
  uint32_t remote;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(address), "r"(rank));
  return remote;
}

// Stores into another block, counted on a barrier there. Unlike plain stores, they need no fence.
KW_DEVICE void send(uint32_t to, const uint4& v, uint32_t barrier) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1,%2,%3,%4}, [%5];" ::"r"(to),
               "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w), "r"(barrier)
               : "memory");
}

KW_DEVICE void send(uint32_t to, uint64_t value, uint32_t barrier) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b64 [%0], %1, [%2];" ::"r"(to), "l"(value),
               "r"(barrier)
               : "memory");
}

KW_DEVICE void send(uint32_t to, float value, uint32_t barrier) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];" ::"r"(to), "f"(value),
               "r"(barrier)
               : "memory");
}
