// The product for many tokens, on wgmma, a slab of columns at a time. A slab's codes arrive in one bulk copy, already
// laid out as the instruction reads them; each warp copies its own weights, and unpacks them in registers. Two
// warpgroups take turns, so that one multiplies while the other unpacks.
#pragma once

constexpr int SLABS = cdiv(INPUTS, SLAB), STRIPS = SLAB / 128;  // a strip is 128 columns: a row of a swizzled operand
constexpr int WARPGROUPS = GROUPS / 4, STRIP_BYTES = TILE * 128, SLAB_BYTES = STRIPS * STRIP_BYTES;
constexpr int RESULT_PITCH = 4 * BLOCK_ROWS + 16 / sizeof(Y);

static_assert(INPUTS % 16 == 0 && (GROUPS == 4 || GROUPS == 8) && SPLITS == 1 && BLOCK_ROWS == 8 * GROUPS);

KW_DEVICE int64_t code_offset(int64_t token, int column) {
  const int64_t strip = token / TILE * (SLABS * STRIPS) + column / 128;
  return strip * STRIP_BYTES + swizzled_offset(token % TILE, column % 128 / 16) + column % 16;
}

struct Stage {
  uint8_t codes[SLAB_BYTES], weights[GROUPS][STRIPS][8 * 128];
};

struct Shared {
  union {
    Stage stages[STAGES];
    alignas(16) Y results[TILE][RESULT_PITCH];  // band by band
  };
  TokenFacts facts[TILE];
  uint64_t filled[STAGES];
};
static_assert(sizeof(Shared) <= SMEM_BYTES, "the script must ask for this much shared memory");

KW_DEVICE void copy_codes(Shared& shared, const uint8_t* codes, int slab, int stage) {
  const uint32_t filled = shared_address(&shared.filled[stage]);
  barrier_expect(filled, SLAB_BYTES);
  copy_bulk(shared_address(shared.stages[stage].codes), codes + slab * SLAB_BYTES, SLAB_BYTES, filled,
            l2_policy<false>());
}

// A lane's packed weights, for each 64 columns of a slab.
struct Words {
  uint4 at[2 * STRIPS];
};

// Eight lanes copy a row of a strip. Weights are 0 past the last column, so any code will do there. A row past the last
// is that one again, and its results are dropped.
struct WeightCopy {
  const uint8_t* rows[2];
  uint8_t* to[2];
  uint32_t fragments[2];
  int column;

  KW_DEVICE WeightCopy(Shared& shared, const uint8_t* packed, const Place& at) {
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    uint8_t* own = shared.stages[0].weights[warp][0];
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
    for (int i = 0; i < 2 * STRIPS && slab < SLABS; i++) {
      const int first = SLAB * slab + i / 2 * 128;
      uint8_t* place = to[i % 2] + stage * sizeof(Stage) + i / 2 * 1024;
      if (INPUTS % SLAB == 0 || first + column < INPUTS)
        copy_async(shared_address(place), rows[i % 2] + first);
      else
        *reinterpret_cast<uint4*>(place) = {};
    }
    copy_commit();
  }

  // The slab's stage goes to a later one.
  KW_DEVICE Words take(int slab, int stage) const {
    Words words;
    copy_wait<STAGES - 1>();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 2 * STRIPS; i++)
      words.at[i] = load_matrices(fragments[i % 2] + stage * sizeof(Stage) + i / 2 * 1024);
    __syncwarp();
    start(slab + STAGES, stage);
    return words;
  }
};

// Both pairs of bands, for each 32 columns of a slab.
struct Fragments {
  uint4 low[SLAB / 32], high[SLAB / 32];

  KW_DEVICE explicit Fragments(const Words& words) {
#pragma unroll
    for (int i = 0; i < SLAB / 32; i++) {
      const uint4& w = words.at[i / 2];
      const uint32_t left = i % 2 ? w.z : w.x, right = i % 2 ? w.w : w.y;
      low[i] = band_pair<0>(left, right), high[i] = band_pair<1>(left, right);
      pin_words(low[i]), pin_words(high[i]);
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
    for (int i = 0; i < SLAB / 32; i++) {
      const uint64_t b = codes + (i / 4 * STRIP_BYTES + i % 4 * 32) / 16;
      wgmma_u8_s8(low, a.low[i], b), wgmma_u8_s8(high, a.high[i], b);
    }
    multiplies_commit();
  }

  KW_DEVICE void finish() {
    multiplies_wait<0>();
    pin();
  }
};

// When the last warpgroup gets its turn at a slab, every warp has finished the one before, so its codes can be
// replaced.
KW_DEVICE void multiply(Shared& shared, const uint8_t* codes, const WeightCopy& weights, Products& products) {
  const int warpgroup = threadIdx.x / 128, own_turn = 1 + warpgroup, next_turn = 2 - warpgroup;
  if (warpgroup == 1) named_barrier_arrive(next_turn, THREADS);
  Fragments a(weights.take(0, 0));

#pragma unroll 1
  for (int slab = 0, stage = 0, before = 0, parity = 0; slab < SLABS; slab++) {
    barrier_wait(shared_address(&shared.filled[stage]), parity);
    named_barrier_wait(own_turn, THREADS);
    products.start(a, describe_operand(shared_address(shared.stages[stage].codes)));
    if (WARPGROUPS == 2 && slab + warpgroup < SLABS) named_barrier_arrive(next_turn, THREADS);

    if (threadIdx.x == THREADS - 128 && slab > 0 && slab - 1 + STAGES < SLABS)
      copy_codes(shared, codes, slab - 1 + STAGES, before);
    before = stage;
    if (++stage == STAGES) stage = 0, parity ^= 1;
    const Words words = weights.take(slab + 1, stage);
    products.finish();
    a = Fragments(words);
  }
}

// A lane holds many tokens of few outputs, and y wants the opposite, so results turn round in shared memory. They do so
// a batch of tokens at a time, which lets the stores of one overlap the arithmetic of the next.
constexpr int BATCH = 32;

template <typename Result>
KW_DEVICE void gather_results(Result (&results)[TILE][RESULT_PITCH], const TokenFacts* tokens, const Products& products,
                              int first, float weight_scale, const Bias (&biases)[4]) {
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, own = first + lane % 4 * 2;
  TokenFacts facts[BATCH / 8][2];  // read first, or each would wait for the stores before it
#pragma unroll
  for (int j = 0; j < BATCH / 8; j++) facts[j][0] = tokens[own + 8 * j], facts[j][1] = tokens[own + 8 * j + 1];

#pragma unroll
  for (int j = 0; j < BATCH / 8; j++) {
    const auto result = [&](int band, int second) {
      const int sum = band_sum(products.low[first / 8 + j], products.high[first / 8 + j], second, band);
      return finish(sum, facts[j][second], weight_scale, biases[band]);
    };
    if constexpr (sizeof(Result) == 2) {
      const auto pair = [&](int band) { return Result::pack(result(band, 0), result(band, 1)); };
      const Result* row = &results[first + 8 * j + lane % 8][lane / 8 * BLOCK_ROWS + 8 * warp];
      store_matrices_transposed(shared_address(row), {pair(0), pair(1), pair(2), pair(3)});
    } else {
#pragma unroll
      for (int i = 0; i < 8; i++)
        results[own + 8 * j + i % 2][i / 2 * BLOCK_ROWS + threadIdx.x / 4] = result(i / 2, i % 2);
    }
  }
}

KW_DEVICE void write_results(const Shared& shared, int first, int tokens, const Place& at, Y* y) {
  constexpr int VECTOR = 16 / sizeof(Y), WIDTH = OUTPUTS % (4 * VECTOR) == 0 ? VECTOR : 1;
  constexpr int LANES = 4 * BLOCK_ROWS / WIDTH;  // for each token
  const int slot = threadIdx.x % LANES * WIDTH, row = at.first_row + slot % BLOCK_ROWS;
  const int output = slot / BLOCK_ROWS * PACKED_ROWS + row, present = min(TILE, tokens - at.first_token());
  if (row >= PACKED_ROWS || output >= OUTPUTS) return;

  y += (int64_t)at.first_token() * OUTPUTS + output;
#pragma unroll 4
  for (int i = 0; i < BATCH * LANES / THREADS; i++) {
    const int token = first + i * (THREADS / LANES) + threadIdx.x / LANES;
    if (token >= present) continue;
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
    barrier_publish();
  }
  __syncthreads();

  wait_with_addresses(codes, weights.rows[0], weights.rows[1]);
#pragma unroll
  for (int slab = 0; slab < STAGES; slab++) {
    if (threadIdx.x == 0 && slab < SLABS) copy_codes(shared, codes, slab, slab);
    weights.start(slab, slab);
  }
  const float weight_scale = load_global(scale);
  Bias biases[4];
#pragma unroll
  for (int band = 0; band < 4; band++) {
    const int output = band * PACKED_ROWS + at.first_row + threadIdx.x / 4;
    biases[band] = HAS_BIAS && output < OUTPUTS ? bias[output] : Bias();
  }
  const TokenFacts own_facts = facts[min(at.first_token() + (int)threadIdx.x % TILE, tokens - 1)];

  Products products;
  multiply(shared, codes, weights, products);
  if (OVERLAP == Overlap::late) let_next_kernel_start();
  if (threadIdx.x < TILE) shared.facts[threadIdx.x] = own_facts;  // not sooner, or the first slab would wait for it
  __syncthreads();
#pragma unroll
  for (int first = 0; first < TILE; first += BATCH) {
    gather_results(shared.results, shared.facts, products, first, weight_scale, biases);
    __syncthreads();
    write_results(shared, first, tokens, at, y);
  }
}
