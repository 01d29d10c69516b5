// The cache slots of each row's best K positions. docs/selection.md gives the meaning. One kernel scores the rows that
// are longer than K, and a second selects and translates.
#include "../topk/scores.cuh"

using Scores = FloatScores;
constexpr int HEADS = ${s.heads}, K = ${s.k}, STAGES = ${v.stages}, SCORE_BLOCKS = ${c.score_blocks};
constexpr int THREADS = ${v.threads}, ITEMS = ${v.items}, CLUSTER = ${v.cluster}, BINS = ${v.bins}, SORT_SLOTS = 1;
constexpr bool KEEP_SCORES = ${s.scores}, WARPGROUPS = ${c.warpgroups}, EVICT_FIRST = ${v.evict == "first"};

#include "../topk/select.cuh"
#include "shape.cuh"
#include "score.cuh"

static_assert(sizeof(Shared) <= ${c.select_smem_bytes} && sizeof(ScoreShared) == ${c.score_smem_bytes});

extern "C" __global__ void __launch_bounds__(SCORE_THREADS, ${v.blocks}) indexer_score(INDEXER_INPUTS, float* scores) {
  ScoreShared& shared = dynamic_shared<ScoreShared>();
  wait_for_previous_kernel();
  if (${v.handover == "early"}) let_next_kernel_start();
  score_share(shared, INDEXER_BATCH, scores);
}

struct ToSlots {
  const Batch& batch;
  const int* pages;
  int* slots;

  KW_DEVICE int read(uint32_t position) const { return pages[position / PAGE_SIZE]; }
  KW_DEVICE void put(int slot, int position, int page) const { slots[slot] = batch.slot(page, position); }
};

extern "C" __global__ void __launch_bounds__(THREADS, ${c.least_blocks})
    indexer_select(INDEXER_INPUTS, float* scores, int* indices) {
  constexpr int EACH = cdiv(K, THREADS);
  Team team(dynamic_shared<Shared>());
  const Batch batch = INDEXER_BATCH;
  const int64_t number = blockIdx.x / CLUSTER;
  const ToSlots output = {batch, batch.pages_of(number), indices + number * K};
  float* own_scores = scores + number * width * PAGE_SIZE;

  wait_for_previous_kernel();
  if (${v.overlap == "early"}) let_next_kernel_start();
  int first_pages[EACH];  // what a short row needs, asked for along with its length
#pragma unroll
  for (int i = 0; i < EACH; i++) {
    const int entry = (i * THREADS + threadIdx.x) / PAGE_SIZE;
    first_pages[i] = entry < width ? load_global(output.pages + entry) : -1;
  }
  const int length = batch.length(number);
  if (!team.join(length)) return;

  if (length > K) {
    if (32 * PAGE_SIZE * threadIdx.x < length) prefetch_to_l1(output.pages + 32 * threadIdx.x);
    select(team, {reinterpret_cast<const Bits*>(own_scores), length, width * PAGE_SIZE}, output);
  } else {
#pragma unroll
    for (int i = 0, position = threadIdx.x; i < EACH; i++, position += THREADS)
      if (position < K) output.put(position, position, position < length ? first_pages[i] : -1);
  }
  // A last block may still be reading the few scores past the end of its last vector, but ignores them.
  if (KEEP_SCORES && team.leads())
    for (int position = length + threadIdx.x; position < width * PAGE_SIZE; position += THREADS)
      own_scores[position] = -KW_INFINITY;
}
