// Int8 codes and one scale for each token, from one read of its row.
//
//   block   one or more teams
//   team    one token, held in its registers
#include "common/launch.cuh"
#include "rows.cuh"

using X = ${s.x_type};
constexpr int INPUTS = ${s.inputs}, LANES = ${v.lanes}, THREADS = ${c.threads};
constexpr bool EVICT_FIRST = ${v.evict == "first"};

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    quantize_activations(const X* x, int tokens, uint8_t* codes, float* scales) {
  using Token = Row<X, INPUTS, LANES>;
  const TeamRow<LANES, THREADS> token(blockIdx.x, tokens);

  wait_for_previous_kernel();
  let_next_kernel_start();
  const Token row(x, token.index, l2_policy<EVICT_FIRST && Token::HELD>());
  const ActivationRule rule(row.top<THREADS>());
  if (!token.is_real) return;

  if (threadIdx.x % LANES == 0) scales[token.index] = rule.scale;
  codes += token.index * INPUTS;
  row.each_step([&](int step, const Octet<X>& values) {
    store_bytes<Token::WHOLE>(codes + row.column(step), row.room(step), rule.codes(values));
  });
}
