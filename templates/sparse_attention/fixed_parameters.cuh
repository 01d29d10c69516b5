// The parameters of the kernels whose page size and index width are compiled in, and what they make of them.
// scripts/kernels/common/attention_fixed.lua passes them. With a packed cache, both parts of each pair are one tensor.
#pragma once
#include "call.cuh"

#define INPUT_PARAMETERS                                                                                         \
  const uint16_t *q_nope, int64_t q_nope_token, int64_t q_nope_head, const uint16_t *q_pe, int64_t q_pe_token,   \
      int64_t q_pe_head, const void *ckv, int64_t ckv_page, int64_t ckv_slot, const void *kpe, int64_t kpe_page, \
      int64_t kpe_slot, int64_t slots, const int *indices, int64_t indices_token, const int *lengths,            \
      const float *sink, float sm_scale
#define OUTPUT_PARAMETERS uint32_t *out, float *lse
#define MERGE_PARAMETERS OUTPUT_PARAMETERS

#define PASSED_STEPS Divisor::constant(1)
#define QUERIES(S)                                                                                           \
  {                                                                                                          \
    {q_nope, q_nope_token, 0, q_nope_head}, { q_pe + (S::IS_PACKED ? LATENT : 0), q_pe_token, 0, q_pe_head } \
  }
#define CACHE(S) \
  {ckv, ckv_page, ckv_slot, kpe, kpe_page, kpe_slot, (uint32_t)slots, Divisor::constant(S::PAGE_SIZE), true}
#define INPUTS(S) \
  (Inputs{QUERIES(S), {CACHE(S), {indices, indices_token}, S::TOPK, lengths}, {}, PASSED_STEPS, sink, sm_scale})
#define OUTPUT(S, sink) (Output<S>{{out}, PASSED_STEPS, lse, nullptr, sink})
