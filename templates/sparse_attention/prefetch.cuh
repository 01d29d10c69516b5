// Sends for queries while memory has little else to do. Blocks tend to begin their items together, and would otherwise
// all wait for several megabytes.
#pragma once
#include "call.cuh"
#include "common/copy.cuh"
#include "common/warp.cuh"

// A block's first WARPS warps call this. The heads count on from a token's into those of the next.
template <typename S, int WARPS>
KW_DEVICE void prefetch_queries(const Inputs& inputs, uint32_t number, uint32_t first_head, uint32_t end_head) {
#pragma unroll 1
  for (uint32_t head = first_head + lane_number() * WARPS + warp_number(); head < end_head; head += 32 * WARPS) {
    const Token token(number + head / S::HEADS, inputs.steps);
    prefetch_bulk(inputs.queries.latent.of(token, head % S::HEADS), 2 * LATENT);
    if (S::ROPE) prefetch_bulk(inputs.queries.rope.of(token, head % S::HEADS), 2 * S::ROPE);
  }
}
