// Asynchronous copies from global to shared memory.
#pragma once
#include "common/prelude.cuh"

// An L2 policy for the copies below: data that is read once should not push out data that is read again.
template <bool EVICT_FIRST>
KW_DEVICE uint64_t l2_policy() {
  uint64_t policy;
  if constexpr (EVICT_FIRST)
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  else
    asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

// 16 bytes a thread. Needs sm_80.

KW_DEVICE void copy_async(uint32_t to, const void* from, uint64_t policy) {
  asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "l"(policy)
               : "memory");
}

KW_DEVICE void copy_async(uint32_t to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
}

// 4 or 8 bytes a thread.
template <int BYTES>
KW_DEVICE void copy_async_narrow(uint32_t to, const void* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(from), "n"(BYTES) : "memory");
}

// Writes zeros, and reads nothing, unless `wanted`.
KW_DEVICE void copy_async_or_zero(uint32_t to, const void* from, bool wanted, uint64_t policy) {
  asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, %3;" ::"r"(to), "l"(from),
               "r"(wanted ? 16 : 0), "l"(policy)
               : "memory");
}

// The same for 8 bytes.
KW_DEVICE void copy_eight_async(uint32_t to, const void* from, bool wanted = true) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" ::"r"(to), "l"(from), "r"(wanted ? 8 : 0) : "memory");
}

KW_DEVICE void copy_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most PENDING of this thread's committed groups are still in flight.
template <int PENDING>
KW_DEVICE void copy_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// Any multiple of 16 bytes from one thread, counted on a barrier in shared memory. Needs sm_90.

// On sm_120, a copy that might be to another block is a call into the driver. The other spelling needs PTX 8.6, which
// every NVRTC that knows sm_120 has.
#if __CUDA_ARCH__ >= 1200
#define KW_OWN_SHARED "shared::cta"
#else
#define KW_OWN_SHARED "shared::cluster"
#endif

// To this block's shared memory.
KW_DEVICE void copy_bulk(uint32_t to, const void* from, uint32_t bytes, uint32_t barrier, uint64_t policy) {
  asm volatile("cp.async.bulk." KW_OWN_SHARED
               ".global.mbarrier::complete_tx::bytes.L2::cache_hint"
               " [%0], [%1], %2, [%3], %4;" ::"r"(to),
               "l"(from), "r"(bytes), "r"(barrier), "l"(policy)
               : "memory");
}

// A barrier alone does not keep a bulk copy from overtaking ordinary loads and stores of the bytes that it replaces.
// The thread that starts the copy calls this after that barrier.
KW_DEVICE void fence_before_bulk_copy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

KW_DEVICE void barrier_init(uint32_t barrier, uint32_t arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

// Between initialising a barrier and the first copy that counts on it.
KW_DEVICE void barrier_publish() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

KW_DEVICE void barrier_arrive(uint32_t barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

// The same without a branch, which would split a batch of wgmma.
KW_DEVICE void barrier_arrive_if(bool wanted, uint32_t barrier) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(barrier),
               "r"((uint32_t)wanted)
               : "memory");
}

// At a barrier of any block of the cluster.
KW_DEVICE void barrier_arrive_across(uint32_t barrier) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(barrier) : "memory");
}

// Arrives once this thread's copy_async so far have landed.
KW_DEVICE void barrier_arrive_after_copies(uint32_t barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

// Keeps the phase from ending until this thread's copy_async so far have landed. It counts as no arrival.
KW_DEVICE void barrier_await_copies(uint32_t barrier) {
  asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

// Arrives, and adds to the bytes that must land before the phase ends.
KW_DEVICE void barrier_expect(uint32_t barrier, uint32_t bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

// Waits for the end of the phase with this parity, and for what other blocks of the cluster sent in it.
KW_DEVICE void barrier_wait_for_cluster(uint32_t barrier, uint32_t parity = 0) {
  uint32_t done;
  do {
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
        : "=r"(done)
        : "r"(barrier), "r"(parity)
        : "memory");
  } while (!done);
}

// Whether the phase with this parity has ended.
KW_DEVICE bool barrier_test(uint32_t barrier, uint32_t parity) {
  uint32_t done;
  asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
               : "=r"(done)
               : "r"(barrier), "r"(parity)
               : "memory");
  return done;
}

// Waits for the end of the phase with this parity.
KW_DEVICE void barrier_wait(uint32_t barrier, uint32_t parity) {
  uint32_t done;
  do {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done)
                 : "r"(barrier), "r"(parity)
                 : "memory");
  } while (!done);
}
