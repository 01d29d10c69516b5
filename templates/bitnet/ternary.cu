// y = (x's int8 codes) (ternary codes)^T * both scales + bias, straight from weights packed four to a byte. Products
// are summed exactly, so every variant gives the same bits. scripts/kernels/common/bitnet_ternary.lua has the
// parameters.
//
//   block   TILE tokens, and BLOCK_ROWS packed rows, each of which is an output in all four bands
//   warp    a group of 8 packed rows: as rows of the multiply, those of two bands make 16
//   lane    4g + t holds packed row g, and tokens 2t and 2t + 1 of every 8
#include "common/launch.cuh"
#include "common/mma_int8.cuh"
#include "common/named_barrier.cuh"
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
constexpr int SLAB = ${v.slab}, STAGES = ${v.stages};
#include "ternary_tiled.cuh"
//% else
constexpr int DEPTH = ${c.depth};
constexpr bool FUSED = ${v.method == "fused"};
#include "ternary_direct.cuh"
//% end

constexpr int STAGE_LANES = ${c.stage_lanes}, STAGE_THREADS = ${c.stage_threads};
using StagedRow = Row<X, INPUTS, STAGE_LANES>;

// Leaves a token's codes where the product wants them.
KW_DEVICE void stage(const StagedRow& row, const TeamRow<STAGE_LANES, STAGE_THREADS>& token, uint8_t* codes,
                     TokenFacts* facts) {
  const ActivationRule rule(row.top<STAGE_THREADS>());
  const auto address_of = [&](int column) { return codes + code_offset(token.index, column); };
  const int sum = team_sum<STAGE_LANES, STAGE_THREADS>(write_codes(row, rule, token.is_real, address_of));
  if (token.is_real && threadIdx.x % STAGE_LANES == 0) facts[token.index] = {rule.scale, sum};
}

//% if c.weights then
using W = ${s.w_type};
using Count = ${c.weights.count_type};
constexpr Count COUNT = ${s.outputs * s.inputs}, BAND = ${c.weights.band}, FIRST_KEPT = ${c.weights.first_kept};
constexpr int BANDS = ${c.weights.bands}, SUM_DEPTH = ${c.weights.sum_depth};
constexpr int CODE_BLOCKS = ${c.weights.blocks}, CODE_THREADS = ${c.weights.threads}, CODE_DEPTH = ${c.weights.depth};

#include "weights.cuh"

// In training, the weights are packed first. The tokens share that launch, unless the product quantizes them itself.
extern "C" __global__ void __launch_bounds__(CODE_THREADS, ${c.least_blocks})
    pack_and_stage(const W* w, const float* block_sums, uint8_t* packed, float* scale, float* mean, const X* x,
                   int tokens, int leading_blocks, uint8_t* codes, TokenFacts* facts) {
  const Job job(leading_blocks, CODE_BLOCKS);
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (job.is_weights) {
    const float magnitude = write_weight_codes(w, block_sums, job.block, packed);
    if (job.block == 0 && threadIdx.x == 0) *scale = at_least_the_least(magnitude), *mean = magnitude;
  } else if (${v.method ~= "fused"}) {
    const TeamRow<STAGE_LANES, STAGE_THREADS> token(job.block, tokens);
    stage(StagedRow(x, token.index, l2_policy<StagedRow::HELD>()), token, codes, facts);
  }
}
//% elseif v.method ~= "fused" then
extern "C" __global__ void __launch_bounds__(STAGE_THREADS, 1)
    stage_tokens(const X* x, int tokens, uint8_t* codes, TokenFacts* facts) {
  const TeamRow<STAGE_LANES, STAGE_THREADS> token(blockIdx.x, tokens);
  const X* own_x = opaque(StagedRow::own_part(x, token.index));

  wait_with_addresses(own_x, codes, facts);
  if (OVERLAP == Overlap::late) let_next_kernel_start();
  stage(StagedRow(own_x, l2_policy<false>()), token, codes, facts);
}
//% end
