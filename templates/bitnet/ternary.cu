// y = (x's int8 codes) (ternary codes)^T * both scales + bias, straight from weights packed four to a byte. Products are
// summed exactly, so every variant gives the same bits. scripts/kernels/ternary_linear.lua says what each parameter means.
//
//   block   TILE tokens, and BLOCK_ROWS packed rows, each of which is an output in all four bands
//   warp    a group of 8 packed rows: as rows of the multiply, those of two bands make 16
//   lane    4g + t holds packed row g, and tokens 2t and 2t + 1 of every 8
#include "common/launch.cuh"
#include "common/mma_int8.cuh"
#include "rows.cuh"

using X = ${s.x_type};
using Y = ${s.y_type};
using Bias = ${s.bias_type};
constexpr int OUTPUTS = ${s.outputs}, INPUTS = ${s.inputs};
constexpr bool HAS_BIAS = ${s.bias};

constexpr int TILE = ${v.tile}, GROUPS = ${v.groups}, SPLITS = ${v.splits}, BLOCK_ROWS = ${c.block_rows};
constexpr int SMEM_BYTES = ${c.smem_bytes};
constexpr bool EVICT_FIRST = ${v.evict == "first"};

enum class Overlap { late, early, eager };
constexpr Overlap OVERLAP = Overlap::${v.overlap};

#include "ternary_parts.cuh"

//% if v.method == "tiled" then
constexpr int STAGES = ${v.stages};
#include "ternary_tiled.cuh"
//% else
constexpr int DEPTH = ${c.depth};
constexpr bool FUSED = ${v.method == "fused"};
#include "ternary_direct.cuh"
//% end

//% if v.method ~= "fused" then
// Leaves each token's codes where the product wants them.
extern "C" __global__ void __launch_bounds__(${c.stage_threads}, 1)
    stage_tokens(const X* x, int tokens, uint8_t* codes, TokenFacts* facts) {
  constexpr int LANES = ${c.stage_lanes}, STAGE_THREADS = ${c.stage_threads};
  const TeamRow<LANES, STAGE_THREADS> token(blockIdx.x, tokens);
  const X* own_x = opaque(Row<X, INPUTS, LANES>::own_part(x, token.index));

  wait_with_addresses(own_x, codes, facts);
  if (OVERLAP == Overlap::late) let_next_kernel_start();
  const Row<X, INPUTS, LANES> row(own_x, l2_policy<false>());
  const ActivationRule rule(row.top<STAGE_THREADS>());

  const int own = write_codes(row, rule, token.is_real, [&](int column) { return codes + code_offset(token.index, column); });
  const int sum = team_sum<LANES, STAGE_THREADS>(own);
  if (token.is_real && threadIdx.x % LANES == 0) facts[token.index] = {rule.scale, sum};
}
//% end
