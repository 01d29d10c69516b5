// RMSNorm's reference: a thread for each row, in float64.
#include "common/floats.cuh"

using Value = ${s.dtype};

extern "C" __global__ void rms_norm_reference(const Value* x, int64_t x_token, const Value* weight, float epsilon,
                                              Value* out, int width) {
  const int64_t token = blockIdx.x;
  const Value* row = x + token * x_token;
  double squares = 0;
  for (int i = 0; i < width; i++) squares += (double)row[i] * (double)row[i];
  const double root = sqrt(squares / width + epsilon);
  for (int i = 0; i < width; i++) out[token * width + i] = Value((double)row[i] / root * (double)weight[i]);
}
