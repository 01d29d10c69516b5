// What the tuner needs beside the indexer itself: a reference, a check, and inputs.
//
// The inputs are small whole numbers, but for the scales. Every sum is then exact in any order, a score is rounded only
// once, and so the chosen set can be compared exactly, ties and all.
#include "batch.cuh"
#include "common/check.cuh"
#include "common/fp8.cuh"

using Batch = BatchOf<${c.batch}>;
constexpr int HEADS = Batch::HEADS, PAGE_SIZE = Batch::PAGED ? Batch::PAGE_SIZE : 1, K = ${c.most_k};

#include "../topk/reference.cuh"

KW_DEVICE float value_of(uint8_t code) { return Float16::unpack(E4M3::widen(code)).x; }

KW_DEVICE int page_of(const Batch& batch, int source, int position) {
  return Batch::PAGED ? *batch.entry(source, position) : 0;
}

struct Query {
  alignas(16) float values[KEY_BYTES][HEADS];
  float weights[HEADS];

  // By the whole block.
  KW_DEVICE void load(const Batch& batch, int64_t row) {
    __syncthreads();
    for (int i = threadIdx.x; i < HEADS * KEY_BYTES; i += blockDim.x)
      values[i % KEY_BYTES][i / KEY_BYTES] = value_of(batch.q[row * HEADS * KEY_BYTES + i]);
    if (threadIdx.x < HEADS) weights[threadIdx.x] = batch.weights[row * HEADS + threadIdx.x];
    __syncthreads();
  }

  KW_DEVICE float score(const KeyRun& key) const {
    if (key.count == 0) return -KW_INFINITY;
    float dots[HEADS] = {};
#pragma unroll 1
    for (int word = 0; word < KEY_BYTES / 4; word++) {
      const uint32_t codes = reinterpret_cast<const uint32_t*>(key.codes)[word];
#pragma unroll
      for (int i = 0; i < 4; i++)
#pragma unroll
        for (int head = 0; head < HEADS; head++) dots[head] += value_of(codes >> 8 * i) * values[4 * word + i][head];
    }
    const double scale = *key.scales;
    double sum = 0;
#pragma unroll
    for (int head = 0; head < HEADS; head++) sum += weights[head] * (scale * dots[head] < 0 ? 0 : scale * dots[head]);
    return sum;
  }
};

// Shared memory is dynamic, since choose_plainly takes much of what may be static.
KW_DEVICE Query& shared_query() {
  extern __shared__ Query query[];
  return query[0];
}

// A block for each row in turn, and a thread for each position. Unless the caller wants the scores, each block has one
// row of them.
extern "C" __global__ void __launch_bounds__(512) indexer_reference(INDEXER_INPUTS, INDEXER_OUTPUTS, float* scores) {
  const Batch batch = INDEXER_BATCH;
  Query& query = shared_query();
  for (int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
    const int source = batch.extent(row).source, length = batch.extent(row).length;
    float* own_scores = scores + (Batch::KEEP_SCORES ? row : blockIdx.x) * (int64_t)most_length;
    query.load(batch, row);
    for (int position = threadIdx.x; position < length; position += blockDim.x)
      own_scores[position] = query.score(batch.run(source, page_of(batch, source, position), position, 1));
    for (int position = length + threadIdx.x; Batch::KEEP_SCORES && position < most_length; position += blockDim.x)
      own_scores[position] = -KW_INFINITY;
    __syncthreads();

    const auto put = [&](int slot, int position) {
      const int index = position < 0 ? -1 : batch.index(source, page_of(batch, source, position), position);
      indices[row * indices_row + slot] = index;
      if (Batch::KEEP_VALUES) values[row * k + slot] = position < 0 ? -KW_INFINITY : own_scores[position];
    };
    choose_plainly([&](int position) { return own_scores[position]; }, length, put, k);
  }
}

// In any order, each value is the score of the key that its index names.
extern "C" __global__ void __launch_bounds__(512) check_values(INDEXER_INPUTS, INDEXER_OUTPUTS, Faults* faults) {
  const Batch batch = INDEXER_BATCH;
  const int64_t row = blockIdx.x;
  const int source = batch.extent(row).source, length = batch.extent(row).length;
  Query& query = shared_query();
  query.load(batch, row);
  for (int slot = threadIdx.x; slot < k; slot += blockDim.x) {
    const int index = indices[row * indices_row + slot];
    KeyRun key = {};
    if (Batch::POSITIONS && index >= 0 && index < length)
      key = batch.run(source, page_of(batch, source, index), index, 1);
    else if (!Batch::POSITIONS && index >= 0 && index / PAGE_SIZE < stored)
      key = batch.run(0, index / PAGE_SIZE, index, 1);
    const float got = values[row * k + slot], wanted = query.score(key);
    if (got != wanted && (got == got || wanted == wanted)) report(faults, row * k + slot);
  }
}

#include "inputs.cuh"
