// The product for few tokens, on mma.m16n8k32. All of the tile's codes sit in shared memory, and weights go from global
// memory straight to the registers that multiply them. SPLITS warps share a group of rows, each with a run of steps.
//
// A step is 64 columns, of which lane 4g + t takes the 16 from 16t on, of the weights and of the codes alike. That is
// not the order that the instruction has in mind, but a sum does not care.
#pragma once

constexpr int STEPS = cdiv(INPUTS, 64), WARP_STEPS = cdiv(STEPS, SPLITS);
constexpr int PITCH = 128 * cdiv(INPUTS, 128) + 64;  // two tokens' steps fall in different banks
constexpr int SLOTS = 4 * 8 * GROUPS;                // of a token: its outputs in this block, band by band

KW_DEVICE int64_t code_offset(int64_t token, int column) { return token * PITCH + column; }

struct Shared {
  alignas(16) uint8_t codes[TILE][PITCH];
  int sums[SPLITS][TILE][SLOTS + 4];
  TokenFacts facts[TILE];
};
static_assert(sizeof(Shared) <= SMEM_BYTES, "the script must ask for this much shared memory");

// A warp's run of weights, of which DEPTH steps are in flight. They are 0 past the last column, so any code will do
// there. A row past the block's last is that one again, and its results are dropped.
struct Weights {
  const uint8_t* own;
  int first_step, room;
  uint4 steps[DEPTH];

  KW_DEVICE Weights(const uint8_t* packed, const Place& at) {
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, row = warp / SPLITS * 8 + lane / 4;
    first_step = warp % SPLITS * WARP_STEPS;
    const int column = 64 * first_step + lane % 4 * 16;
    own = opaque(packed + (int64_t)min(at.first_row + min(row, BLOCK_ROWS - 1), PACKED_ROWS - 1) * INPUTS + column);
    room = INPUTS - column;
  }

  KW_DEVICE uint4 read(int step) const {
    if constexpr (INPUTS % 16 == 0) {
      const bool wanted = INPUTS == 64 * SPLITS * WARP_STEPS || room > 64 * step;
      return load_once_if(wanted, reinterpret_cast<const uint4*>(own + 64 * step), l2_policy<EVICT_FIRST>());
    } else {
      constexpr bool WHOLE = INPUTS % 8 == 0;
      const uint2 low = load_bytes<WHOLE>(own + 64 * step, room - 64 * step);
      const uint2 high = load_bytes<WHOLE>(own + 64 * step + 8, room - 64 * step - 8);
      return {low.x, low.y, high.x, high.y};
    }
  }

  KW_DEVICE void start() {
#pragma unroll
    for (int i = 0; i < DEPTH; i++) steps[i] = read(i);
  }
};

constexpr int TEAM_LANES = FUSED ? THREADS / TILE : 32;
using Token = Row<X, INPUTS, TEAM_LANES>;

// Every block quantizes its tokens for itself, a team for each, while its weights are on their way.
KW_DEVICE void quantize_tile(Shared& shared, const X* own_x, Weights& weights) {
  const int team = TILE == 1 ? 0 : threadIdx.x / TEAM_LANES;
  const Token row(own_x, l2_policy<false>());
  weights.start();
  if (TEAM_LANES > 32 && threadIdx.x < TILE) shared.facts[threadIdx.x].code_sum = 0;

  const ActivationRule rule(row.top<THREADS>());
  const int own = write_codes(row, rule, true, [&](int column) { return shared.codes[team] + column; });
  const int sum = __reduce_add_sync(ALL_LANES, own);
  if (threadIdx.x % 32 != 0) return;
  if (TEAM_LANES == 32) shared.facts[team].code_sum = sum;
  if (TEAM_LANES > 32) atomicAdd(&shared.facts[team].code_sum, sum);
  if (threadIdx.x % TEAM_LANES == 0) shared.facts[team].scale = rule.scale;
}

KW_DEVICE void copy_tile(Shared& shared, const uint8_t* codes, const TokenFacts* facts, int tokens, const Place& at,
                         Weights& weights) {
  const int present = min(TILE, tokens - at.first_token());
  codes += code_offset(at.first_token(), 0);
  for (int i = 16 * threadIdx.x; i < present * PITCH; i += 16 * THREADS)
    copy_async(shared_address(shared.codes) + i, codes + i);
  copy_commit();
  weights.start();
  for (int i = threadIdx.x; i < present; i += THREADS) shared.facts[i] = facts[at.first_token() + i];
  copy_wait<0>();
}

KW_DEVICE void multiply(Shared& shared, Weights& weights) {
  const int warp = threadIdx.x / 32, g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  const uint8_t* codes = shared.codes[g % TILE] + 64 * weights.first_step + 16 * t;
  int4 low[TOKEN_GROUPS] = {}, high[TOKEN_GROUPS] = {};

#pragma unroll 1
  for (int base = 0; base < WARP_STEPS; base += DEPTH) {
#pragma unroll
    for (int i = 0; i < DEPTH; i++) {
      const int step = base + i;
      if (WARP_STEPS % DEPTH != 0 && step >= WARP_STEPS) break;
      const uint4 w = weights.steps[i];
      if (DEPTH < WARP_STEPS && step + DEPTH < WARP_STEPS) weights.steps[i] = weights.read(step + DEPTH);
      const bool is_inside = STEPS % SPLITS == 0 || weights.first_step + step < STEPS;
#pragma unroll
      for (int j = 0; j < TOKEN_GROUPS; j++) {
        const uint4 b = is_inside ? *reinterpret_cast<const uint4*>(codes + 8 * j * PITCH + 64 * step) : uint4{};
        mma_u8_s8(low[j], band_pair<0>(w.x, w.y), b.x, b.y);
        mma_u8_s8(high[j], band_pair<1>(w.x, w.y), b.x, b.y);
        mma_u8_s8(low[j], band_pair<0>(w.z, w.w), b.z, b.w);
        mma_u8_s8(high[j], band_pair<1>(w.z, w.w), b.z, b.w);
      }
    }
  }

#pragma unroll
  for (int i = 0; i < (TILE == 1 ? 1 : 2 * TOKEN_GROUPS); i++) {
    const int token = i / 2 * 8 + 2 * t + i % 2;
#pragma unroll
    for (int band = 0; band < 4; band++)
      if (token < TILE)
        shared.sums[warp % SPLITS][token][(band * GROUPS + warp / SPLITS) * 8 + g] =
            band_sum(low[i / 2], high[i / 2], i % 2, band);
  }
}

// The output that a slot stands for, or -1.
KW_DEVICE int output_of(int slot, const Place& at) {
  const int row = slot % (8 * GROUPS), output = slot / (8 * GROUPS) * PACKED_ROWS + at.first_row + row;
  return row < BLOCK_ROWS && at.first_row + row < PACKED_ROWS && output < OUTPUTS ? output : -1;
}

// `codes` and `facts` are null when fused.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
    ternary_linear(const X* x, int tokens, const uint8_t* packed, const float* scale, const Bias* bias,
                   const uint8_t* codes, const TokenFacts* facts, Y* y) {
  Shared& shared = dynamic_shared<Shared>();
  const Place at;
  Weights weights(packed, at);
  const int slot = threadIdx.x % SLOTS, output = output_of(slot, at);  // THREADS is SPLITS * SLOTS
  Y* own = opaque(y + (int64_t)at.first_token() * OUTPUTS + output);
  const X* own_x = opaque(Token::own_part(x, min(at.first_token() + (int)threadIdx.x / TEAM_LANES, tokens - 1)));

  wait_with_addresses(weights.own, own, FUSED ? (const void*)own_x : codes, scale);
  const float weight_scale = load_global(scale);
  const Bias own_bias = HAS_BIAS && output >= 0 ? bias[output] : Bias();
  if constexpr (FUSED)
    quantize_tile(shared, own_x, weights);
  else
    copy_tile(shared, codes, facts, tokens, at, weights);
  __syncthreads();
  if (OVERLAP == Overlap::late) let_next_kernel_start();
  multiply(shared, weights);
  __syncthreads();

#pragma unroll
  for (int i = 0; i < cdiv(TILE, SPLITS); i++) {
    const int token = i * SPLITS + threadIdx.x / SLOTS;
    if (output < 0 || token >= min(TILE, tokens - at.first_token())) break;
    int sum = 0;
#pragma unroll
    for (int split = 0; split < SPLITS; split++) sum += shared.sums[split][token][slot];
    own[(int64_t)token * OUTPUTS] = Y(finish(sum, shared.facts[token], weight_scale, own_bias));
  }
}
