// The definition, in double precision, with no tensor cores, splits or running maximum. A block takes one head of one
// token. It works out its own addresses, so that it shares no logic with what it checks.
#pragma once

constexpr int REFERENCE_THREADS = LATENT / 2;

KW_DEVICE double dot_product(const double* query, const uint16_t* key, int count) {
  double sum = 0;
  for (int i = 0; i < count; i += 8) {
    const uint4 vector = *reinterpret_cast<const uint4*>(key + i);
    const uint32_t pairs[4] = {vector.x, vector.y, vector.z, vector.w};
    for (int j = 0; j < 4; j++)
      sum += query[i + 2 * j] * Element::unpack(pairs[j]).x + query[i + 2 * j + 1] * Element::unpack(pairs[j]).y;
  }
  return sum;
}

extern "C" __global__ void sparse_attention_reference(ATTENTION_INPUTS, uint32_t* out, float* lse) {
  __shared__ double query[LATENT + 64], scratch[REFERENCE_THREADS];
  const int64_t token = blockIdx.x / HEADS, head = blockIdx.x % HEADS;
  const int me = threadIdx.x;
  const double minus_infinity = -KW_INFINITY;

  const auto slot_at = [&](int position) -> int64_t {
    if (position >= TOPK || (HAS_LENGTHS && position >= lengths[token])) return -1;
    const int64_t slot = indices[token * indices_token + position];
    return slot < slots ? slot : -1;
  };
  const auto latent_of = [&](int64_t slot) { return ckv + slot / PAGE_SIZE * ckv_page + slot % PAGE_SIZE * ckv_slot; };
  const auto logit_at = [&](int position) {
    const int64_t slot = slot_at(position);
    if (slot < 0) return minus_infinity;
    const uint16_t* rope = kpe + slot / PAGE_SIZE * kpe_page + slot % PAGE_SIZE * kpe_slot;
    return (dot_product(query, latent_of(slot), LATENT) + dot_product(query + LATENT, rope, ROPE)) * sm_scale;
  };

  for (int i = me; i < LATENT + ROPE; i += REFERENCE_THREADS)
    query[i] = Element::unpack(i < LATENT ? q_nope[token * q_nope_token + head * q_nope_head + i]
                                          : q_pe[token * q_pe_token + head * q_pe_head + i - LATENT])
                   .x;
  __syncthreads();

  const double sink_logit = HAS_SINK ? (double)sink[head] : minus_infinity;
  double top = sink_logit;
  for (int position = me; position < TOPK; position += REFERENCE_THREADS) top = fmax(top, logit_at(position));
  scratch[me] = top;
  __syncthreads();
  for (double other : scratch) top = fmax(top, other);
  if (top == minus_infinity) top = 0;

  double total = exp(sink_logit - top), low = 0, high = 0;
  for (int first = 0; first < TOPK; first += REFERENCE_THREADS) {
    __syncthreads();
    scratch[me] = exp(logit_at(first + me) - top);
    __syncthreads();
    for (int i = 0; i < REFERENCE_THREADS; i++) {
      const int64_t slot = slot_at(first + i);
      if (slot < 0) continue;
      const float2 pair = Element::unpack(reinterpret_cast<const uint32_t*>(latent_of(slot))[me]);
      total += scratch[i], low += scratch[i] * pair.x, high += scratch[i] * pair.y;
    }
  }
  out[(int64_t)blockIdx.x * REFERENCE_THREADS + me] = total == 0 ? 0 : Element::pack(low / total, high / total);
  if (me == 0) lse[blockIdx.x] = (top + log(total)) / (NATURAL_LOG ? 1 : log(2.0));
}
