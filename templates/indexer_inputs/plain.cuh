// What the tuner needs for both quantizers: the plain way, by one thread, and hard values.
#pragma once
#include "common/floats.cuh"
#include "common/fp8.cuh"
#include "common/random.cuh"

constexpr int WIDTH = 128;

// Returns the scale.
template <typename T>
KW_DEVICE float quantize_plainly(const T* values, bool power_of_two, uint8_t* codes) {
  float largest = 1e-4f;
  for (int i = 0; i < WIDTH; i++) {
    const float size = fabsf(values[i]);
    largest = size != size || size > largest ? size : largest;
  }
  const float fitting = largest * (1 / 448.0f), scale = power_of_two ? exp2f(ceilf(log2f(fitting))) : fitting;
  for (int i = 0; i < WIDTH; i++) codes[i] = E4M3::narrow_by_hand(values[i] / scale);
  return scale;
}

// Replaces a normal value. The vectors take turns at zeros, any bits, any size, and codes' midpoints below 448 times a
// power of two.
template <typename T>
KW_DEVICE void spoil(T* values, int64_t vector, int i) {
  const uint32_t luck = scramble(vector * WIDTH + i);
  const float size = exp2f((int)(scramble(vector) % 36) - 30), normal = values[i];
  const float midpoint = i == vector % WIDTH ? -448 : luck % 64 * 0.5f;
  const float kinds[] = {0, __uint_as_float(luck), normal * size, midpoint * size};
  values[i] = T(kinds[vector % 4]);
}
