// What sparse attention works on, whichever way it is computed. The template defines the shape's constants first.
#pragma once
#include "common/mma.cuh"

constexpr int LATENT = 512;

// A vector is 16 bytes: 8 elements.
constexpr int VECTORS = LATENT / 8;
constexpr int KEY_VECTORS = VECTORS + ROPE / 8;

// An FP8 token: 512 e4m3 values, a float32 scale for each 128 of them, and the RoPE values as they are.
constexpr int PACKED_SCALES = LATENT / 16, PACKED_ROPE = PACKED_SCALES + 1, PACKED_VECTORS = PACKED_ROPE + 8;

// Strides count elements.
struct Queries {
  const uint16_t* latent;
  int64_t latent_token, latent_head;
  const uint16_t* rope;
  int64_t rope_token, rope_head;

  KW_DEVICE const uint16_t* latent_of(int64_t token, int head) const {
    return latent + token * latent_token + head * latent_head;
  }
  KW_DEVICE const uint16_t* rope_of(int64_t token, int head) const {
    return rope + token * rope_token + head * rope_head;
  }
};

struct Cache {
  const uint16_t* latent;
  int64_t latent_page, latent_slot;
  const uint16_t* rope;
  int64_t rope_page, rope_slot;
  uint32_t slots;  // at most 2^31, so that one unsigned comparison refuses negative indices too

  KW_DEVICE bool holds(int index) const { return (uint32_t)index < slots; }
  KW_DEVICE const uint16_t* latent_of(uint32_t slot) const {
    return latent + slot / PAGE_SIZE * latent_page + slot % PAGE_SIZE * latent_slot;
  }
  KW_DEVICE const uint16_t* rope_of(uint32_t slot) const {
    return rope + slot / PAGE_SIZE * rope_page + slot % PAGE_SIZE * rope_slot;
  }
  // An FP8 cache has only this one part, and its elements are bytes.
  KW_DEVICE const uint4* packed_of(uint32_t slot) const {
    const uint8_t* bytes = reinterpret_cast<const uint8_t*>(latent);
    return reinterpret_cast<const uint4*>(bytes + slot / PAGE_SIZE * latent_page + slot % PAGE_SIZE * latent_slot);
  }
};

// Kernels take these flat, as the script's `inputs` lists them. With FP8, both parts of each pair are the one tensor.
#define ATTENTION_INPUTS                                                                                       \
  const uint16_t *q_nope, int64_t q_nope_token, int64_t q_nope_head, const uint16_t *q_pe, int64_t q_pe_token, \
      int64_t q_pe_head, const uint16_t *ckv, int64_t ckv_page, int64_t ckv_slot, const uint16_t *kpe,         \
      int64_t kpe_page, int64_t kpe_slot, int64_t slots, const int *indices, int64_t indices_token,            \
      const int *lengths, const float *sink, float sm_scale
#define ATTENTION_QUERIES (Queries{q_nope, q_nope_token, q_nope_head, q_pe + (FP8 ? LATENT : 0), q_pe_token, q_pe_head})
#define ATTENTION_CACHE (Cache{ckv, ckv_page, ckv_slot, kpe, kpe_page, kpe_slot, (uint32_t)slots})
