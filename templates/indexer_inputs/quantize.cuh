// Turns a key or a query's head, 128 values, into e4m3 codes and one scale.
//
//   half a warp  one vector
//   lane         8 of its values
#pragma once
#include "common/compare.cuh"
#include "common/floats.cuh"
#include "common/fp8.cuh"

constexpr int WIDTH = 128, LANES = WIDTH / 8;

struct Quantized {
  uint2 codes;
  float scale;
};

template <typename T>
KW_DEVICE Octet<T> load_own_values(const T* vector, bool wanted) {
  return Octet<T>::template load<true>(vector + threadIdx.x % LANES * 8, wanted ? 8 : 0, l2_policy<false>());
}

// Every lane of the warp must call. Each step rounds as PyTorch's does on a GPU, where dividing by a number is a
// product with its reciprocal. A NaN makes the scale NaN, and so every code.
template <bool POWER_OF_TWO, typename T>
KW_DEVICE Quantized quantize(const Octet<T>& values) {
  float largest = 1e-4f;
#pragma unroll
  for (int i = 0; i < 8; i++) largest = greater_or_nan(largest, fabsf(values[i]));
#pragma unroll
  for (int step = 1; step < LANES; step *= 2)
    largest = greater_or_nan(largest, __shfl_xor_sync(ALL_LANES, largest, step));

  const float fitting = largest * (1 / E4M3::LARGEST);
  const float exponent = ceilf(log2f(fitting));
  const float scale = POWER_OF_TWO ? exp2_fast(exponent) : fitting;  // which is exact for whole numbers
  const auto scaled = [&](int i) { return POWER_OF_TWO ? values[i] * exp2_fast(-exponent) : values[i] / scale; };
  const auto codes = [&](int i) {
    return E4M3::narrow(scaled(i), scaled(i + 1)) | E4M3::narrow(scaled(i + 2), scaled(i + 3)) << 16;
  };
  return {{codes(0), codes(4)}, scale};
}
