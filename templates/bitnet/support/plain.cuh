// BitNet's rules as plainly as they can be written, and the tuner's hard inputs.
#pragma once
#include "common/floats.cuh"

#define FOR_EACH(i, count) \
  for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; i < (count); i += (int64_t)gridDim.x * blockDim.x)

KW_DEVICE float floored(float magnitude) { return isnan(magnitude) ? magnitude : fmaxf(magnitude, 1e-5f); }

template <typename T>
KW_DEVICE float largest_magnitude(const T* row, int columns) {
  float top = 0;
  for (int i = 0; i < columns; i++)
    if (fabsf(row[i]) > top || isnan((float)row[i])) top = fabsf(row[i]);
  return top;
}

KW_DEVICE float token_scale(float top) { return floored(top) * (1.0f / 127); }
KW_DEVICE float scaled_activation(float x, float top) { return __fmul_rn(x, __fmul_rn(1 / floored(top), 127)); }
KW_DEVICE float scaled_weight(float w, float mean) { return __fmul_rn(w, 1 / floored(mean)); }

KW_DEVICE int code_of(float scaled, float least, float most) {
  return isnan(scaled) ? 0 : fminf(fmaxf(rintf(scaled), least), most);
}

// In the order of HOSTILE in scripts/kernels/common/bitnet.lua.
enum Hostile { zeros, halves, tiny, ties, not_a_number, infinity };

// Every other token is left as it was. Halves are exact when a token's top is 127, or the weights' mean is 1.
template <bool ARE_WEIGHTS, typename T>
KW_DEVICE void spoil(T* values, int64_t rows, int columns, int kind) {
  FOR_EACH(i, rows * columns) {
    const int64_t row = i / columns, column = i % columns;
    const bool is_chosen = ARE_WEIGHTS ? i == rows * columns / 3 : column == (row * 37 + 5) % columns;
    const float value = values[i];
    if (!ARE_WEIGHTS && row % 2) continue;
    if (kind == zeros) values[i] = T(0.0f);
    if (kind == halves && ARE_WEIGHTS) values[i] = T(copysignf(i % 2 + 0.5f, value));
    if (kind == halves && !ARE_WEIGHTS) values[i] = T(is_chosen ? 127 : (i * 7 % 254) - 126.5f);
    if (kind == tiny) values[i] = T(value * 1e-6f);
    if (kind == ties) values[i] = T(fabsf(value) < 0.1f ? 0 : fminf(fmaxf(value, -1), 1));
    if (kind == not_a_number && is_chosen) values[i] = T(KW_INFINITY - KW_INFINITY);
    if (kind == infinity && is_chosen) values[i] = T(-KW_INFINITY);
  }
}
