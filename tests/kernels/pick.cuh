// No barriers and no warp instructions, so that the stand-in driver can run this one thread at a time.
#pragma once
#include "common/check.cuh"

enum Bug {
  NONE,
  NOTHING,
  PARTIAL,
  AFTER,
  BEFORE,
  WORKSPACE,
  INPUT,
  NOT_A_NUMBER,
  FAULTS,
  TRAPS,
  FOREVER,
  EDGE,
  OUTSIDE,
  HOSTILE,
  STRIDE,
  LEFTOVERS,
  BITS,
  SWAPPED,
  REPEATED,
  MINUS_ZERO
};

static __device__ int thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }

// What the first thread does wrong, once.
static __device__ void misbehave(int bug, float* source, float* picked, int count) {
  if (bug == WORKSPACE) picked[count] = 1;
  if (bug == INPUT) source[0] += 1;
  if (bug == FAULTS) *(volatile float*)((unsigned long long)count << 44) = 1;
  if (bug == TRAPS) __trap();
  // A minute is for ever to a test, and cannot hold a shared GPU if the kill fails.
  for (const long long start = clock64(); bug == FOREVER && clock64() - start < 100'000'000'000;) continue;
}

extern "C" __global__ void pick_gather(float* source, long long source_row, const int* picks, int pages, float* picked,
                                       int rows, int cols, int bug) {
  const int i = thread_number();
  if (i >= rows * cols) return;
  const int pick = picks[i / cols];
  const bool valid = pick >= 0 && pick < pages;
  float value = valid ? source[pick * (bug == STRIDE ? cols : source_row) + i % cols] : bug == HOSTILE;
  if (bug == LEFTOVERS) value += 0 * picked[i];
  if (bug == BITS && picked[i] == value) value *= 1.0000002f;
  picked[i] = value;
  if (i == 0) misbehave(bug, source, picked, rows * cols);
}

extern "C" __global__ void pick_finish(const float* picked, float scale, const float* bias, float* out, int* visits,
                                       int rows, int cols, int bug) {
  const int i = thread_number(), last = rows * cols - 1;
  if (i > last) return;
  if (i % cols == 0) visits[i / cols]++;
  if (bug == NOTHING || (i == last && (bug == PARTIAL || (bug == EDGE && rows == 17) || (bug == OUTSIDE && rows > 32))))
    return;
  const int from = bug == SWAPPED ? i ^ 1 : bug == REPEATED && i == last ? i - 1 : i;
  out[i] = scale * picked[from] + (bias ? bias[i % cols] : 0);
  if (bug == MINUS_ZERO && out[i] == 0) out[i] = -0.0f;
  if (i == last && bug == NOT_A_NUMBER) out[i] = (float)__longlong_as_double(-1);
  if (i == last && (bug == AFTER || bug == BEFORE)) out[bug == AFTER ? last + 1 : -1] = 1;
}

extern "C" __global__ void pick_reference(const float* source, long long source_row, const int* picks, int pages,
                                          float scale, const float* bias, float* out, int* visits, int rows, int cols) {
  const int row = thread_number();
  if (row >= rows) return;
  visits[row]++;
  for (int col = 0; col < cols; col++) {
    const double value = picks[row] < 0 || picks[row] >= pages ? 0 : source[picks[row] * source_row + col];
    out[row * cols + col] = scale * value + (bias ? bias[col] : 0);
  }
}

extern "C" __global__ void pick_check(const float* out, const float* expected, int count, Faults* faults) {
  const int i = thread_number();
  if (i < count && !(out[i] == expected[i])) report(faults, i);
}

extern "C" __global__ void make_picks(int* picks, int rows, int pages, int rotation, int kind) {
  const int row = thread_number();
  if (row < rows) picks[row] = kind == 1 ? 0 : kind == 2 && row % 2 ? -1 : (7 * row + rotation) % pages;
}
