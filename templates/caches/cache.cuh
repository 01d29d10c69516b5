// Where a paged cache keeps its tokens.
//
// A format is a type. `Plain` is 16-bit floats as they are. A packed format has these, and a module in
// scripts/kernels/common/caches/:
//
//   BYTES          of a token that lie together, a multiple of 16
//   APART_BYTES    0, or 8 more that lie after all of the page's BYTES
//   ROPE           how many values after the LATENT ones are key only
//   widen          a share of a token in shared memory, as bfloat16: see widen.cuh
//   widen_run      16 of its values, into registers. A format with ROPE also says where that part is: ROPE_AT
//   store          a warp quantizes a token: see quantize.cuh
//   pair, store_plainly    the same two by one thread, as their definition
#pragma once
#include "common/divisor.cuh"

constexpr int LATENT = 512;
constexpr int VECTORS = LATENT / 8;  // a vector is 16 bytes

struct Plain {
  static constexpr int BYTES = 0, APART_BYTES = 0;
};

// Strides count elements. A packed cache has only the first part, and its elements are bytes.
struct Cache {
  const void* latent;
  int64_t latent_page, latent_slot;
  const void* rope;
  int64_t rope_page, rope_slot;
  uint32_t slots;  // at most 2^31, so that one unsigned comparison refuses negative indices too
  Divisor page_size;
  bool is_aligned;  // whether tokens start at multiples of 16 bytes, and not only of 8

  KW_DEVICE bool holds(int index) const { return (uint32_t)index < slots; }

  KW_DEVICE const uint16_t* latent_of(uint32_t slot) const {
    return find<uint16_t>(latent, slot, latent_page, latent_slot);
  }
  KW_DEVICE const uint16_t* rope_of(uint32_t slot) const { return find<uint16_t>(rope, slot, rope_page, rope_slot); }

  template <typename Format>
  KW_DEVICE const uint8_t* packed_of(uint32_t slot) const {
    return find<uint8_t>(latent, slot, latent_page, Format::APART_BYTES ? Format::BYTES : latent_slot);
  }
  template <typename Format>
  KW_DEVICE const uint8_t* apart_of(uint32_t slot) const {
    return find<uint8_t>(latent, slot, latent_page, Format::APART_BYTES) + (uint64_t)page_size.value * Format::BYTES;
  }

 private:
  template <typename T>
  KW_DEVICE const T* find(const void* base, uint32_t slot, int64_t page_stride, int64_t slot_stride) const {
    return static_cast<const T*>(base) + page_size.quotient(slot) * page_stride +
           page_size.remainder(slot) * slot_stride;
  }
};

// A token's bytes as a reference sees them. It works out its own addresses, so as to share no logic with what it checks.
struct TokenBytes {
  uint8_t *together, *apart;

  template <typename Format>
  static KW_DEVICE TokenBytes find(const Cache& cache, int64_t slot) {
    const int64_t size = cache.page_size.value;
    uint8_t* page = (uint8_t*)cache.latent + slot / size * cache.latent_page;
    if (!Format::APART_BYTES) return {page + slot % size * cache.latent_slot, nullptr};
    return {page + slot % size * Format::BYTES, page + size * Format::BYTES + slot % size * Format::APART_BYTES};
  }

  // The bytes from `offset` to the next multiple of 8. Neighbouring calls then share one load.
  KW_DEVICE uint32_t from(int offset) const {
    return reinterpret_cast<const uint64_t*>(together)[offset / 8] >> offset % 8 * 8;
  }
};
