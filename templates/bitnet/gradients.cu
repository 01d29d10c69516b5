// Takes the gradients of a BitNet layer's quantized operands back through the quantizers, skipping only round(). Either
// pair may be absent. With s = the value times its factor, and g = the gradient of its code times the scale:
//
//   dw = g where s is not clamped  +  sign(w) * mean of g * (code - s where it is not clamped)
//   dx = g  +  sign(x) * sum of g * (code - s) / 127, shared among the entries of largest magnitude
//
// The second term of each comes through the scale, and is 0 where that is held at its floor. Each thread reads an
// element's g before it writes the result, so the two may be the same memory.
//
//   sum_scale_terms   the mean for dw. It leaves two bits on each weight, so that w need not be read again
//   pass_gradients    some blocks write dw, 8 weights at a time. In the others a team takes one token
#include "common/launch.cuh"
#include "rows.cuh"
#include "sums.cuh"

using X = ${s.x_type};
using W = ${s.w_type};
using Y = ${s.y_type};
using Count = ${c.count_type};
constexpr int INPUTS = ${s.inputs}, LANES = ${c.lanes}, THREADS = ${c.threads}, DEPTH = ${c.depth};
constexpr int W_BLOCKS = ${c.w_blocks}, SUM_DEPTH = ${c.sum_depth};
constexpr Count COUNT = ${s.outputs * s.inputs};
constexpr bool HAS_X = ${s.x}, HAS_W = ${s.w}, WHOLE = COUNT % 8 == 0;

// The sum asks L2 to keep this much of wq_grad for the second kernel, since it cannot hold more.
constexpr int KEPT_STEPS = (20 << 20) / (8 * SUM_LANES * sizeof(Y));

// Of an octet of weights: bit i says that weight i is not clamped, and bit 8 + i that it is negative. Two bits cannot
// also tell a weight of zero, whose sign is 0, so its octet gets the note that sends the reader back to w.
using Note = uint16_t;
constexpr Note LOOK_AT_WEIGHTS = 0;

KW_DEVICE bool is_unclamped(float scaled) { return !(fabsf(scaled) >= 1.5f); }  // so that NaN reaches the sum
KW_DEVICE float sign(float value) { return value == 0 ? 0 : copysignf(1, value); }

struct WeightOctet {
  Octet<W> w;
  Octet<Y> g;
};

// An octet's part of the sum for dw, and its note.
KW_DEVICE float scale_term(const WeightOctet& at, const WeightRule& rule, Note* note) {
  uint32_t negatives = 0, unclamped = 0;
  bool has_zero = false;
  float sum = 0;
#pragma unroll
  for (int i = 7; i >= 0; i--) {
    const float scaled = rule.scaled(at.w[i]);
    float slope = copysignf(1, scaled);
    if (is_unclamped(scaled)) slope = rounded(scaled) - scaled, unclamped |= 1 << i;
    sum = fmaf(at.g[i], slope, sum);
    negatives = __funnelshift_l(__float_as_uint(at.w[i]), negatives, 1);
    has_zero |= at.w[i] == 0;
  }
  *note = has_zero ? LOOK_AT_WEIGHTS : negatives << 8 | unclamped;
  return sum;
}

extern "C" __global__ void __launch_bounds__(SUM_THREADS, 2)
    sum_scale_terms(const W* w, const float* mean, const Y* wq_grad, float* block_sums, Note* notes) {
  const auto load = [=](int step, Count first) {
    const uint64_t g_policy = step < KEPT_STEPS ? l2_policy<false>() : l2_policy<true>();
    return WeightOctet{Octet<W>::load<WHOLE>(w + first, COUNT - first, l2_policy<true>()),
                       Octet<Y>::load<WHOLE>(wq_grad + first, COUNT - first, g_policy)};
  };
  const auto make_term = [=] {
    const WeightRule rule(load_global(mean));
    return [=](Count first, const WeightOctet& at) { return scale_term(at, rule, notes + (first >> 3)); };
  };

  wait_for_previous_kernel();
  let_next_kernel_start();
  // Backwards, since the end of wq_grad was written last and is the likeliest to be in L2.
  sum_by_blocks<Count, COUNT, SUM_DEPTH, true>(block_sums, load, make_term);
}

KW_DEVICE void pass_to_weights(const W* w, const float* mean, const Y* wq_grad, const float* block_sums,
                               const Note* notes, uint32_t block, W* dw) {
  const Count base = 8 * ((Count)block * (DEPTH * THREADS) + threadIdx.x);
  Octet<Y> g[DEPTH];
  uint32_t note[DEPTH];
#pragma unroll
  for (int i = 0; i < DEPTH; i++) {
    const Count first = base + 8 * THREADS * i;
    note[i] = first < COUNT ? notes[first >> 3] : 1;
    g[i] = Octet<Y>::load<WHOLE>(wq_grad + first, COUNT - first, l2_policy<true>());
  }
  const float magnitude = *mean, term = mean_of_blocks<COUNT>(block_sums);
  const float share = magnitude < LEAST_MAGNITUDE ? 0 : term;

#pragma unroll
  for (int i = 0; i < DEPTH; i++) {
    const Count first = base + 8 * THREADS * i;
    float results[8];
    if (note[i] != LOOK_AT_WEIGHTS) {
#pragma unroll
      for (int j = 0; j < 8; j++) {
        results[j] = note[i] >> (8 + j) & 1 ? -share : share;
        if (note[i] >> j & 1) results[j] += g[i][j];
      }
    } else {
      const WeightRule rule(magnitude);
      const Octet<W> values = Octet<W>::load<WHOLE>(w + first, COUNT - first, l2_policy<true>());
#pragma unroll
      for (int j = 0; j < 8; j++)
        results[j] = fmaf(sign(values[j]), share, is_unclamped(rule.scaled(values[j])) ? g[i][j] : 0);
    }
    Octet<W>::of(results).store<WHOLE, true>(dw + first, COUNT - first);
  }
}

KW_DEVICE void pass_to_token(const X* x, const Y* xq_grad, int tokens, uint32_t block, X* dx) {
  using Token = Row<X, INPUTS, LANES>;
  const TeamRow<LANES, THREADS> token(block, tokens);
  const Token row(x, token.index, l2_policy<Token::HELD>());
  const Row<Y, INPUTS, LANES> grad(xq_grad, token.index, l2_policy<Token::HELD>());
  const float top = row.top<THREADS>();
  const ActivationRule rule(top);

  float sum = 0;
  int ties = 0;
  row.each_step([&](int step, const Octet<X>& values) {
    const Octet<Y> g = grad[step];
#pragma unroll
    for (int i = 0; i < 8; i++) {
      const float scaled = rule.scaled(values[i]);
      sum = fmaf(g[i], rounded(scaled) - scaled, sum);
      ties += fabsf(values[i]) == top;
    }
  });
  sum = team_sum<LANES, THREADS>(sum), ties = team_sum<LANES, THREADS>(ties);
  const float share = top < LEAST_MAGNITUDE ? 0 : sum / (127.0f * ties);
  if (!token.is_real) return;

  dx += token.index * INPUTS;
  row.each_step([&](int step, const Octet<X>& values) {
    const Octet<Y> g = grad[step];
    float results[8];
#pragma unroll
    for (int i = 0; i < 8; i++)  // a product, so that a share of NaN reaches the whole row
      results[i] = fmaf(fabsf(values[i]) == top ? copysignf(1, values[i]) : 0, share, g[i]);
    Octet<X>::of(results).store<Token::WHOLE, true>(dx + row.column(step), row.room(step));
  });
}

extern "C" __global__ void __launch_bounds__(THREADS, ${c.least_blocks})
    pass_gradients(const X* x, const Y* xq_grad, int tokens, int leading_blocks, const W* w, const float* mean,
                   const Y* wq_grad, const float* block_sums, const Note* notes, X* dx, W* dw) {
  wait_for_previous_kernel();
  let_next_kernel_start();
  const Job job(leading_blocks, W_BLOCKS);
  if (HAS_W && job.is_weights)
    pass_to_weights(w, mean, wq_grad, block_sums, notes, job.block, dw);
  else if (HAS_X)
    pass_to_token(x, xq_grad, tokens, job.block, dx);
}
