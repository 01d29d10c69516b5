// The product for many tokens, on wgmma. A slab is 128 columns. Its codes arrive in one bulk copy, already laid out as
// the instruction reads them; each warp copies its own weights, and unpacks them in registers. A slab is unpacked while
// the one before it is multiplied.
#pragma once

constexpr int SLABS = cdiv(INPUTS, 128), SLAB_BYTES = TILE * 128;
constexpr int LAG =
    2;  // a stage's codes are replaced this many slabs after their use, when no warp should still need them

static_assert(INPUTS % 16 == 0 && GROUPS % 4 == 0 && SPLITS == 1 && BLOCK_ROWS == 8 * GROUPS && STAGES > LAG);

KW_DEVICE int64_t code_offset(int64_t token, int column) {
  return (token / TILE * SLABS + column / 128) * SLAB_BYTES + swizzled_offset(token % TILE, column % 128 / 16) + column % 16;
}

struct Stage {
  uint8_t codes[SLAB_BYTES], weights[GROUPS][8 * 128];
};

struct Shared {
  union {
    Stage stages[STAGES];
    alignas(16) Y results[TILE][4 * BLOCK_ROWS + 16 / sizeof(Y)];  // band by band
  };
  TokenFacts facts[TILE];
  uint64_t filled[STAGES], drained[STAGES];
};
static_assert(sizeof(Shared) <= SMEM_BYTES, "the script must ask for this much shared memory");

KW_DEVICE void copy_codes(Shared& shared, const uint8_t* codes, uint32_t slab) {
  const uint32_t filled = shared_address(&shared.filled[slab % STAGES]);
  barrier_expect(filled, SLAB_BYTES);
  copy_bulk(shared_address(shared.stages[slab % STAGES].codes), codes + slab * SLAB_BYTES, SLAB_BYTES, filled,
            l2_policy<false>());
}

// Both pairs of bands, for each 32 columns of a slab.
struct Fragments {
  uint4 low[4], high[4];
};

// Eight lanes copy a row's slab. Weights are 0 past the last column, so any code will do there. A row past the last is
// that one again, and its results are dropped.
struct WeightCopy {
  const uint8_t* rows[2];
  uint8_t* to[2];
  uint32_t fragments[2];
  int column;

  KW_DEVICE WeightCopy(Shared& shared, const uint8_t* packed, const Place& at) {
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    uint8_t* own = shared.stages[0].weights[warp];
    column = lane % 8 * 16;
#pragma unroll
    for (int i = 0; i < 2; i++) {
      const int row = 4 * i + lane / 8;
      rows[i] = packed + (int64_t)min(at.first_row + 8 * warp + row, PACKED_ROWS - 1) * INPUTS + column;
      to[i] = own + swizzled_offset(row, lane % 8);
      fragments[i] = shared_address(own) + swizzled_offset(lane % 8, 4 * i + lane / 8);
    }
  }

  // With a cache policy, ptxas 13.0 turns some of these copies into illegal instructions.
  KW_DEVICE void start(int slab, int stage) const {
#pragma unroll
    for (int i = 0; i < 2; i++) {
      uint8_t* place = to[i] + stage * sizeof(Stage);
      if (128 * slab + (INPUTS % 128 ? column : 0) < INPUTS)
        copy_async(shared_address(place), rows[i] + 128 * slab);
      else if (INPUTS % 128 != 0 && slab < SLABS)
        *reinterpret_cast<uint4*>(place) = {};
    }
    copy_commit();
  }

  // The slab's stage goes to a later one.
  KW_DEVICE void unpack(int slab, Fragments& a) const {
    const int stage = (uint32_t)slab % STAGES;
    copy_wait<STAGES - 1>();
    __syncwarp();
    const uint4 halves[2] = {load_matrices(fragments[0] + stage * sizeof(Stage)),
                             load_matrices(fragments[1] + stage * sizeof(Stage))};
    __syncwarp();
    start(slab + STAGES, stage);
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const uint32_t left = i % 2 ? halves[i / 2].z : halves[i / 2].x, right = i % 2 ? halves[i / 2].w : halves[i / 2].y;
      a.low[i] = band_pair<0>(left, right), a.high[i] = band_pair<1>(left, right);
      pin_words(a.low[i]), pin_words(a.high[i]);
    }
  }
};

struct Products {
  int4 low[TOKEN_GROUPS] = {}, high[TOKEN_GROUPS] = {};

  KW_DEVICE void pin() {
#pragma unroll
    for (int j = 0; j < TOKEN_GROUPS; j++) pin_words(low[j]), pin_words(high[j]);
  }

  KW_DEVICE void start(const Fragments& a, uint64_t codes) {
    pin();
    multiplies_begin();
#pragma unroll
    for (int i = 0; i < 4; i++) wgmma_u8_s8(low, a.low[i], codes + 2 * i), wgmma_u8_s8(high, a.high[i], codes + 2 * i);
    multiplies_commit();
  }

  // Never with a batch left running: ptxas 13.0 may then write to that batch's fragments before the next wait.
  KW_DEVICE void finish() {
    multiplies_wait<0>();
    pin();
  }
};

KW_DEVICE void multiply(Shared& shared, const uint8_t* codes, const WeightCopy& weights, Products& products) {
  const auto step = [&](uint32_t slab, const Fragments& current, Fragments& next) {
    const uint32_t stage = slab % STAGES, used = slab - LAG;
    barrier_wait(shared_address(&shared.filled[stage]), slab / STAGES % 2);
    products.start(current, describe_operand(shared_address(shared.stages[stage].codes)));
    if (threadIdx.x == 0 && slab >= LAG && used + STAGES < SLABS) {
      barrier_wait(shared_address(&shared.drained[used % STAGES]), used / STAGES % 2);
      copy_codes(shared, codes, used + STAGES);
    }
    weights.unpack(slab + 1, next);
    products.finish();
    if (threadIdx.x % 32 == 0) barrier_expect(shared_address(&shared.drained[stage]), 0);
  };

  Fragments even, odd;
  weights.unpack(0, even);
#pragma unroll 1
  for (uint32_t slab = 0; slab + 1 < SLABS; slab += 2) step(slab, even, odd), step(slab + 1, odd, even);
  if (SLABS % 2) step(SLABS - 1, even, odd);
}

// A lane holds many tokens of few outputs, and y wants the opposite, so results turn round in shared memory.
KW_DEVICE void gather_results(Shared& shared, const Products& products, float weight_scale, const float (&biases)[4]) {
  const int row = threadIdx.x / 4, t = threadIdx.x % 4;
  TokenFacts facts[2 * TOKEN_GROUPS];  // read first, or each would wait for the stores before it
#pragma unroll
  for (int i = 0; i < 2 * TOKEN_GROUPS; i++) facts[i] = shared.facts[i / 2 * 8 + 2 * t + i % 2];
#pragma unroll
  for (int i = 0; i < 2 * TOKEN_GROUPS; i++) {
    const int token = i / 2 * 8 + 2 * t + i % 2;
    int sums[4];
    band_sums(products.low[i / 2], products.high[i / 2], i % 2, sums);
#pragma unroll
    for (int band = 0; band < 4; band++)
      shared.results[token][band * BLOCK_ROWS + row] = finish(sums[band], facts[i], weight_scale, biases[band]);
  }
}

KW_DEVICE void write_results(const Shared& shared, int tokens, const Place& at, Y* y) {
  constexpr int VECTOR = 16 / sizeof(Y), WIDTH = OUTPUTS % (4 * VECTOR) == 0 ? VECTOR : 1;
  constexpr int LANES = 4 * BLOCK_ROWS / WIDTH;  // for each token
  const int slot = threadIdx.x % LANES * WIDTH, row = at.first_row + slot % BLOCK_ROWS;
  const int output = slot / BLOCK_ROWS * PACKED_ROWS + row, present = min(TILE, tokens - at.first_token());
  if (row >= PACKED_ROWS || output >= OUTPUTS) return;

  y += (int64_t)at.first_token() * OUTPUTS + output;
#pragma unroll 4
  for (int token = threadIdx.x / LANES; token < present; token += THREADS / LANES) {
    if constexpr (WIDTH == 1)
      y[(int64_t)token * OUTPUTS] = shared.results[token][slot];
    else
      *reinterpret_cast<uint4*>(y + (int64_t)token * OUTPUTS) =
          *reinterpret_cast<const uint4*>(&shared.results[token][slot]);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    ternary_linear(const X*, int tokens, const uint8_t* packed, const float* scale, const Bias* bias,
                   const uint8_t* codes, const TokenFacts* facts, Y* y) {
  Shared& shared = dynamic_shared<Shared>();
  const Place at;
  const WeightCopy weights(shared, packed, at);
  codes += code_offset(at.first_token(), 0);
  if (threadIdx.x < STAGES) {
    barrier_init(shared_address(&shared.filled[threadIdx.x]), 1);
    barrier_init(shared_address(&shared.drained[threadIdx.x]), WARPS);
    barrier_publish();
  }
  __syncthreads();

  wait_with_addresses(codes, weights.rows[0], weights.rows[1]);
#pragma unroll
  for (int slab = 0; slab < STAGES; slab++) {
    if (threadIdx.x == 0 && slab < SLABS) copy_codes(shared, codes, slab);
    weights.start(slab, slab);
  }
  const float weight_scale = load_global(scale);
  float biases[4];
#pragma unroll
  for (int band = 0; band < 4; band++) {
    const int output = band * PACKED_ROWS + at.first_row + threadIdx.x / 4;
    biases[band] = HAS_BIAS && output < OUTPUTS ? (float)bias[output] : 0;
  }
  if (threadIdx.x < TILE) shared.facts[threadIdx.x] = facts[min(at.first_token() + (int)threadIdx.x, tokens - 1)];

  Products products;
  multiply(shared, codes, weights, products);
  if (OVERLAP == Overlap::late) let_next_kernel_start();
  __syncthreads();
  gather_results(shared, products, weight_scale, biases);
  __syncthreads();
  write_results(shared, tokens, at, y);
}
