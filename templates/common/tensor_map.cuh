// Copies of one box of a tensor, between global and shared memory, by one thread. Needs sm_90.
//
// A kernel takes each tensor_map() of its plan as `const __grid_constant__ TensorMap`. The coordinates are those of the
// box's first element, in the tensor's own order: {row, column}. A load gives zeros for what lies outside the tensor,
// and a store leaves that out. The shared address is a multiple of 128, or with a swizzle of 8 times the swizzle.
#pragma once
#include "common/copy.cuh"

struct alignas(64) TensorMap {
  uint64_t words[16];
};

// Fetches the map itself, ahead of its first use.
KW_DEVICE void prefetch_map(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory"); }

// PTX lists the innermost coordinate first. The operands after these start at %5.
#define KW_BOX_OF(rank, places, before, after, ...)                                                                  \
  if constexpr (RANK == rank)                                                                                        \
  asm volatile("cp.async.bulk.tensor." #rank "d." before "[%5, {" places "}]" after ::"r"(at[0]), "r"(at[1 % RANK]), \
               "r"(at[2 % RANK]), "r"(at[3 % RANK]), "r"(at[4 % RANK]), "l"(&map), __VA_ARGS__                       \
               : "memory")
#define KW_BOX(...)                                   \
  static_assert(RANK <= 5, "a map has up to 5 axes"); \
  KW_BOX_OF(1, "%0", __VA_ARGS__);                    \
  KW_BOX_OF(2, "%1, %0", __VA_ARGS__);                \
  KW_BOX_OF(3, "%2, %1, %0", __VA_ARGS__);            \
  KW_BOX_OF(4, "%3, %2, %1, %0", __VA_ARGS__);        \
  KW_BOX_OF(5, "%4, %3, %2, %1, %0", __VA_ARGS__)

// The whole box's bytes count on the barrier.
template <int RANK>
KW_DEVICE void load_box(uint32_t to, const TensorMap& map, const int (&at)[RANK], uint32_t barrier) {
  KW_BOX(KW_OWN_SHARED ".global.mbarrier::complete_tx::bytes [%6], ", ", [%7];", "r"(to), "r"(barrier));
}

// To the same place in each block of the cluster whose bit is set, and counted on the same barrier in each.
template <int RANK>
KW_DEVICE void load_box_for(uint16_t blocks, uint32_t to, const TensorMap& map, const int (&at)[RANK],
                            uint32_t barrier) {
  KW_BOX("shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%6], ", ", [%7], %8;", "r"(to),
         "r"(barrier), "h"(blocks));
}

// Each thread that wrote the box calls fence_before_bulk_copy before the barrier that hands it over.
template <int RANK>
KW_DEVICE void store_box(const TensorMap& map, const int (&at)[RANK], uint32_t from) {
  KW_BOX("global.shared::cta.bulk_group ", ", [%6];", "r"(from));
}

KW_DEVICE void stores_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Waits until at most PENDING of this thread's committed groups are still reading shared memory. A block must not
// reuse that memory, or end, before then.
template <int PENDING>
KW_DEVICE void stores_wait() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}
