// From a row's scores to what the caller gets.
#pragma once
#include "../topk/select.cuh"
#include "batch.cuh"
#include "common/memory.cuh"

// An Output of topk/select.cuh.
template <typename Batch>
struct RowOutput {
  struct Found {
    int page;
    float score;
  };

  const Batch& batch;
  int source;
  float* scores;
  int* indices;
  float* values;

  KW_DEVICE RowOutput(const Batch& batch, const Results& results, int row, int source, float* scores)
      : batch(batch),
        source(source),
        scores(scores),
        indices(results.indices + row * results.indices_row),
        values(results.values + (int64_t)row * batch.k()) {}

  KW_DEVICE Found read(int position) const {
    return {Batch::PAGED ? *batch.entry(source, position) : 0, Batch::KEEP_VALUES ? scores[position] : 0};
  }

  KW_DEVICE void put(int slot, int position, const Found& found) const {
    indices[slot] = batch.index(source, found.page, position);
    if constexpr (Batch::KEEP_VALUES) values[slot] = found.score;
  }

  // For a row that is no longer than k: a position of it, or padding. `page` matters only for a position.
  KW_DEVICE void put_in_order(int position, int length, int page) const {
    indices[position] = position < length ? batch.index(source, page, position) : -1;
    if constexpr (Batch::KEEP_VALUES) values[position] = position < length ? scores[position] : -KW_INFINITY;
  }

  // A row that is no longer than k, by WORKERS threads, of which this is number `worker`.
  template <int WORKERS>
  KW_DEVICE void put_short_row(int length, int worker) const {
    constexpr int AT_ONCE = 8;
    for (int first = worker; first < batch.k(); first += AT_ONCE * WORKERS) {
      int pages[AT_ONCE];
#pragma unroll
      for (int i = 0, position = first; i < AT_ONCE; i++, position += WORKERS)
        pages[i] = Batch::PAGED && position < length ? *batch.entry(source, position) : 0;
#pragma unroll
      for (int i = 0, position = first; i < AT_ONCE; i++, position += WORKERS)
        if (position < batch.k()) put_in_order(position, length, pages[i]);
    }
  }

  // By a block, once the row's group has been scored.
  KW_DEVICE void mask_scores_past(int length) const {
    if constexpr (Batch::KEEP_SCORES)
      for (int position = length + threadIdx.x; position < batch.most_length; position += blockDim.x)
        scores[position] = -KW_INFINITY;
  }
};

// The best k of a row that has more, by a team that has joined it.
template <typename Selection, typename Batch>
KW_DEVICE void choose_best(Team<Selection>& team, const RowOutput<Batch>& output, int length) {
  constexpr int LINE = 32 * Batch::PAGE_SIZE;  // the positions whose entries fill a line of L1
  if (Batch::PAGED && LINE * threadIdx.x < length)
    prefetch_to_l1(output.batch.entry(output.source, LINE * threadIdx.x));
  select(team, {reinterpret_cast<const uint32_t*>(output.scores), length}, output, output.batch.k());
}
