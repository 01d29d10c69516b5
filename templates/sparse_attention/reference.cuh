// The definition, with no tensor cores, tiles or splits. A block takes 8 heads of one token, and a thread takes a key
// and then a pair of columns. It works out its own addresses, so that it shares no logic with what it checks.
#pragma once
#include "common/fp8.cuh"

constexpr int REFERENCE_THREADS = LATENT / 2, REFERENCE_HEADS = 8;

struct PlainKey {
  const uint8_t *latent, *rope;

  KW_DEVICE uint32_t widened(uint32_t codes, int pair) const {
    const float scale = reinterpret_cast<const float*>(latent + LATENT)[pair / 64];
    const float2 both = Float16::unpack(E4M3::widen(codes));
    return Element::pack(both.x * scale, both.y * scale);
  }

  KW_DEVICE uint32_t latent_pair(int i) const {
    return FP8 ? widened(reinterpret_cast<const uint16_t*>(latent)[i], i)
               : reinterpret_cast<const uint32_t*>(latent)[i];
  }

  KW_DEVICE uint4 vector(int i) const {
    if (i >= VECTORS) return reinterpret_cast<const uint4*>(rope)[i - VECTORS];
    if (!FP8) return reinterpret_cast<const uint4*>(latent)[i];
    const uint2 codes = reinterpret_cast<const uint2*>(latent)[i];
    return {widened(codes.x, 4 * i), widened(codes.x >> 16, 4 * i), widened(codes.y, 4 * i),
            widened(codes.y >> 16, 4 * i)};
  }
};

extern "C" __global__ void sparse_attention_reference(ATTENTION_INPUTS, uint32_t* out, float* lse) {
  __shared__ __align__(16) float query[LATENT + 64][REFERENCE_HEADS], weights[REFERENCE_THREADS][REFERENCE_HEADS];
  __shared__ float tops[REFERENCE_HEADS];
  __shared__ int named[REFERENCE_THREADS];
  const int64_t token = blockIdx.x, first_head = blockIdx.y * REFERENCE_HEADS;
  const int me = threadIdx.x;

  const auto key_of = [&](int64_t slot) {
    const uint8_t* latent =
        (const uint8_t*)ckv + (FP8 ? 1 : 2) * (slot / PAGE_SIZE * ckv_page + slot % PAGE_SIZE * ckv_slot);
    return PlainKey{latent, FP8 ? latent + LATENT + 16
                                : (const uint8_t*)(kpe + slot / PAGE_SIZE * kpe_page + slot % PAGE_SIZE * kpe_slot)};
  };
  for (int h = 0; h < REFERENCE_HEADS; h++) {
    const int64_t head = min(first_head + h, (int64_t)HEADS - 1);
    for (int i = me; i < LATENT + ROPE; i += REFERENCE_THREADS)
      query[i][h] = Element::unpack(i < LATENT ? q_nope[token * q_nope_token + head * q_nope_head + i]
                                               : q_pe[token * q_pe_token + head * q_pe_head + i - (FP8 ? 0 : LATENT)])
                        .x;
    if (me == 0) tops[h] = HAS_SINK ? sink[head] : -KW_INFINITY;
  }
  __syncthreads();

  // Sums are relative to exp(base), which rises with the largest logit so far.
  float base[REFERENCE_HEADS], total[REFERENCE_HEADS], low[REFERENCE_HEADS] = {}, high[REFERENCE_HEADS] = {};
  for (int h = 0; h < REFERENCE_HEADS; h++) base[h] = fmaxf(tops[h], -3e38f), total[h] = tops[h] > -KW_INFINITY;
  for (int first = 0; first < TOPK; first += REFERENCE_THREADS) {
    const int position = first + me;
    const bool in_row = position < TOPK && (!HAS_LENGTHS || position < lengths[token]);
    const int64_t index = in_row ? indices[token * indices_token + position] : -1, slot = index < slots ? index : -1;
    float dots[REFERENCE_HEADS] = {};
    for (int i = 0; i < KEY_VECTORS && slot >= 0; i++) {
      const uint4 vector = key_of(slot).vector(i);
      const uint32_t pairs[] = {vector.x, vector.y, vector.z, vector.w};
      for (int j = 0; j < 4; j++)
        for (int h = 0; h < REFERENCE_HEADS; h++) {
          dots[h] += query[8 * i + 2 * j][h] * Element::unpack(pairs[j]).x;
          dots[h] += query[8 * i + 2 * j + 1][h] * Element::unpack(pairs[j]).y;
        }
    }
    __syncthreads();
    named[me] = slot;
    for (int h = 0; h < REFERENCE_HEADS; h++) weights[me][h] = slot < 0 ? -KW_INFINITY : dots[h] * sm_scale;
    __syncthreads();
    for (int i = 0; i < REFERENCE_THREADS && me < REFERENCE_HEADS; i++) tops[me] = fmaxf(tops[me], weights[i][me]);
    __syncthreads();
    for (int h = 0; h < REFERENCE_HEADS; h++) {
      const float raised = fmaxf(base[h], tops[h]), decay = expf(base[h] - raised);
      base[h] = raised, total[h] *= decay, low[h] *= decay, high[h] *= decay;
      weights[me][h] = expf(weights[me][h] - raised);
    }
    __syncthreads();
#pragma unroll 4
    for (int i = 0; i < REFERENCE_THREADS; i++) {
      const float2 pair = Element::unpack(named[i] < 0 ? 0 : key_of(named[i]).latent_pair(me));
      for (int h = 0; h < REFERENCE_HEADS; h++)
        total[h] += weights[i][h], low[h] += weights[i][h] * pair.x, high[h] += weights[i][h] * pair.y;
    }
  }
  for (int h = 0; h < REFERENCE_HEADS; h++) {
    const int64_t row = token * HEADS + first_head + h;
    if (first_head + h >= HEADS) break;
    out[row * REFERENCE_THREADS + me] = total[h] == 0 ? 0 : Element::pack(low[h] / total[h], high[h] / total[h]);
    if (me == 0) lse[row] = (base[h] + logf(total[h])) * (NATURAL_LOG ? 1 : LOG2_E);
  }
}
