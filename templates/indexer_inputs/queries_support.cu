// What the tuner needs beside the kernel that quantizes the indexer's queries: a reference, and inputs.
#include "plain.cuh"

constexpr int HEADS = ${s.heads};
constexpr bool POWER_OF_TWO = ${s.power_of_two};

extern "C" __global__ void queries_reference(const ${s.dtype}* q, int64_t q_token, int64_t q_head,
                                             const ${s.weight_type}* weights, int64_t weights_token, float scale,
                                             uint8_t* codes, float* folded, int) {
  const int64_t token = blockIdx.x, head = threadIdx.x, vector = token * HEADS + head;
  const float own_scale = quantize_plainly(q + token * q_token + head * q_head, POWER_OF_TWO, codes + vector * WIDTH);
  const float weight = ${s.weights} ? (float)weights[token * weights_token + head] : 1;
  folded[vector] = weight * own_scale * scale;
}

extern "C" __global__ void spoil_queries(${s.dtype}* q, int64_t q_token, int64_t q_head) {
  const int64_t token = blockIdx.x, head = blockIdx.y;
  spoil(q + token * q_token + head * q_head, token * HEADS + head, threadIdx.x);
}
