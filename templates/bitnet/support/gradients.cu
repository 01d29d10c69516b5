// The reference and the inputs of bit_linear_gradients.
#include "common/check.cuh"
#include "plain.cuh"

using X = ${s.x_type};
using W = ${s.w_type};
using Y = ${s.y_type};
constexpr int OUTPUTS = ${s.outputs}, INPUTS = ${s.inputs};
constexpr int64_t COUNT = (int64_t)OUTPUTS * INPUTS;

#include "tokens.cuh"

KW_DEVICE double sign(double value) { return (value > 0) - (value < 0); }

// What the gradient of a weight's code, times the scale, adds to that of the scale.
KW_DEVICE double weight_slope(float w, float mean) {
  const float scaled = scaled_weight(w, mean);
  return fabsf(rintf(scaled)) > 1 ? sign(scaled) : (double)rintf(scaled) - scaled;
}

// A kind of -1 leaves the weights as they are.
extern "C" __global__ void spoil_weights(W* w, float* mean, int kind) {
  const float means[] = {0.8f, 0, 1, 0.8e-6f, 0.6f, KW_INFINITY - KW_INFINITY, KW_INFINITY};
  spoil<true>(w, OUTPUTS, INPUTS, kind);
  *mean = means[kind + 1];
}

// Terms that come through a scale would cancel out of random gradients, and their absence would pass unseen.
extern "C" __global__ void lean_on_scales(const X* x, Y* xq_grad, int tokens, const W* w, const float* mean,
                                          Y* wq_grad) {
  FOR_EACH(token, x ? tokens : 0) {
    const float top = largest_magnitude(x + token * INPUTS, INPUTS);
    for (int64_t i = token * INPUTS; i < (token + 1) * INPUTS && isfinite(top); i++) {
      const float scaled = scaled_activation(x[i], top);
      xq_grad[i] = Y(xq_grad[i] + 8 * (rintf(scaled) - scaled));
    }
  }
  FOR_EACH(i, w && isfinite(*mean) ? COUNT : 0) wq_grad[i] = Y(wq_grad[i] + (float)weight_slope(w[i], *mean));
}

extern "C" __global__ void plain_dx(const X* x, const Y* xq_grad, int tokens, X* dx) {
  FOR_EACH(token, tokens) {
    const int64_t first = token * INPUTS;
    const float top = largest_magnitude(x + first, INPUTS);
    double sum = 0, ties = 0;
    for (int64_t i = first; i < first + INPUTS; i++) {
      const float scaled = scaled_activation(x[i], top);
      sum += xq_grad[i] * ((double)rintf(scaled) - scaled), ties += fabsf(x[i]) == top;
    }
    const double share = top < 1e-5f ? 0 : sum / 127 / ties;
    for (int64_t i = first; i < first + INPUTS; i++)
      dx[i] = X(float(xq_grad[i] + (fabsf(x[i]) == top) * sign(x[i]) * share));
  }
}

// `sums` has an entry for each thread of the grid.
extern "C" __global__ void plain_scale_terms(const W* w, const float* mean, const Y* wq_grad, double* sums) {
  double sum = 0;
  FOR_EACH(i, COUNT) sum += wq_grad[i] * weight_slope(w[i], *mean);
  sums[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

extern "C" __global__ void plain_total(double* sums, int count) {
  for (int i = 1; i < count; i++) sums[0] += sums[i];
}

extern "C" __global__ void plain_dw(const W* w, const float* mean, const Y* wq_grad, const double* total, W* dw) {
  const double share = *mean < 1e-5f ? 0 : *total / COUNT;
  FOR_EACH(i, COUNT) {
    const bool is_clamped = fabsf(rintf(scaled_weight(w[i], *mean))) > 1;
    dw[i] = W(float((is_clamped ? 0 : (float)wq_grad[i]) + sign(w[i]) * share));
  }
}

// Within one step of a 16-bit type, or the error of a float32 sum.
template <typename T>
KW_DEVICE void compare(const T* results, const T* expected, int64_t count, Faults* faults) {
  FOR_EACH(i, count) {
    const float got = results[i], want = expected[i];
    const bool is_same = got == want || (isnan(got) && isnan(want));
    if (!is_same && !(fabsf(got - want) <= 2e-5f + (sizeof(T) == 4 ? 2e-5f : 8e-3f) * fabsf(want))) report(faults, i);
  }
}

extern "C" __global__ void compare_dx(const X* dx, const X* expected, int tokens, Faults* faults) {
  compare(dx, expected, (int64_t)tokens * INPUTS, faults);
}

extern "C" __global__ void compare_dw(const W* dw, const W* expected, Faults* faults) {
  compare(dw, expected, COUNT, faults);
}
