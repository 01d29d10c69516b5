// The parameters of the kernels that take any page size, index width and layout at launch, and what they make of them.
// scripts/kernels/common/attention_general.lua passes them.
#pragma once
#include "call.cuh"

#define STEPS_PARAMETERS int steps, int64_t steps_inverse
#define ROWS_PARAMETERS(Type, name) Type *name, int64_t name##_sequence, int64_t name##_step, int64_t name##_head
#define LIST_PARAMETERS(list)                                                                                \
  const void *list##_cache, int64_t list##_page, int64_t list##_slot, int64_t list##_slots, int list##_size, \
      int64_t list##_inverse, const int *list##_indices, int64_t list##_sequence, int64_t list##_step,       \
      int list##_width, const int *list##_lengths
#define INPUT_PARAMETERS                                                                                  \
  ROWS_PARAMETERS(const uint16_t, q_nope), ROWS_PARAMETERS(const uint16_t, q_pe), LIST_PARAMETERS(first), \
      LIST_PARAMETERS(extra), const void *kpe, int64_t kpe_page, int64_t kpe_slot, STEPS_PARAMETERS,      \
      const float *sink, float sm_scale
#define OUTPUT_PARAMETERS ROWS_PARAMETERS(uint32_t, out), float *lse, float *max_logits
#define MERGE_PARAMETERS OUTPUT_PARAMETERS, STEPS_PARAMETERS

#define PASSED_STEPS Divisor::passed(steps, steps_inverse)
#define ROWS(name) {name, name##_sequence, name##_step, name##_head}
#define CACHE(list)                              \
  {list##_cache,                                 \
   list##_page,                                  \
   list##_slot,                                  \
   kpe,                                          \
   kpe_page,                                     \
   kpe_slot,                                     \
   (uint32_t)list##_slots,                       \
   Divisor::passed(list##_size, list##_inverse), \
   ((uint64_t)list##_cache | list##_page) % 16 == 0}
#define LIST(list) {CACHE(list), {list##_indices, list##_sequence, list##_step}, list##_width, list##_lengths}
#define INPUTS(S) (Inputs{{ROWS(q_nope), ROWS(q_pe)}, LIST(first), LIST(extra), PASSED_STEPS, sink, sm_scale})
#define OUTPUT(S, sink) (Output<S>{ROWS(out), PASSED_STEPS, lse, max_logits, sink})
