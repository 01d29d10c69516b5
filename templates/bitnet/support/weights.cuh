// The plain weight quantizer. The order of the sum is part of its meaning, so this follows it, and every variant must
// give its very bits.
#pragma once
#include "plain.cuh"

constexpr int LANES = 1 << 17;
constexpr int64_t COUNT = (int64_t)OUTPUTS * INPUTS, BAND = (int64_t)cdiv(OUTPUTS, BANDS) * INPUTS;

extern "C" __global__ void spoil_weights(W* w, int kind) { spoil<true>(w, OUTPUTS, INPUTS, kind); }

extern "C" __global__ void plain_lane_sums(const W* w, float* sums) {
  FOR_EACH(lane, LANES) {
    sums[lane] = 0;
    for (int64_t first = 8 * lane; first < COUNT; first += 8 * LANES) {
      const auto at = [&](int i) { return first + i < COUNT ? fabsf(w[first + i]) : 0; };
      sums[lane] += ((at(0) + at(1)) + (at(2) + at(3))) + ((at(4) + at(5)) + (at(6) + at(7)));
    }
  }
}

// One block.
extern "C" __global__ void plain_total(float* sums) {
  for (int distance = 1; distance < LANES; distance *= 2) {
    FOR_EACH(i, LANES / (2 * distance)) sums[2 * distance * i] += sums[2 * distance * i + distance];
    __syncthreads();
  }
}

extern "C" __global__ void plain_codes(const W* w, const float* total, uint8_t* codes, float* scale, float* mean) {
  const float magnitude = *total / (float)COUNT;
  FOR_EACH(i, BAND) {
    const auto code = [&](int64_t at) { return at < COUNT ? code_of(scaled_weight(w[at], magnitude), -1, 1) : 0; };
    int byte = 0;
    for (int band = 0; band < BANDS; band++) byte |= (code(band * BAND + i) + (BANDS > 1)) * (1 << 2 * band);
    codes[i] = byte;
    if (i == 0) *scale = floored(magnitude);
    if (i == 0 && mean) *mean = magnitude;
  }
}
