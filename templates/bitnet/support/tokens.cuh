// For each kernel that takes tokens, of INPUTS values of the type X.
#pragma once
#include "plain.cuh"

extern "C" __global__ void spoil_tokens(X* x, int tokens, int kind) { spoil<false>(x, tokens, INPUTS, kind); }

extern "C" __global__ void plain_token_codes(const X* x, int tokens, signed char* codes, float* scales) {
  FOR_EACH(token, tokens) {
    const float top = largest_magnitude(x + token * INPUTS, INPUTS);
    scales[token] = token_scale(top);
    for (int64_t i = token * INPUTS; i < (token + 1) * INPUTS; i++)
      codes[i] = code_of(scaled_activation(x[i], top), -128, 127);
  }
}
