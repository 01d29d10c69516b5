// Sparse attention on mma.m16n8k16. Each token attends to the cache slots that its row of `indices` names; a slot
// outside the cache is skipped. scripts/kernels/sparse_attention.lua says what each parameter means.
//
//   block   one split of one token's row, for up to 16 heads, which are the rows of every multiply
//   warp    scoring: half of the columns of some of a tile's keys.  accumulating: some columns of all its keys
//   lane    4g + t holds heads g and g + 8
//
// A row is dealt to the splits in chunks of 16 positions, and a block takes its share a tile at a time. Each split ends
// with a normalised result and its log-sum-exp, which a second kernel or the block's cluster merges.
#include "common/copy.cuh"
#include "common/launch.cuh"
#include "common/memory.cuh"
#include "common/mma.cuh"

using Element = ${c.element};
constexpr int HEADS = ${s.heads}, TOPK = ${s.topk}, ROPE = ${s.rope}, PAGE_SIZE = ${s.page_size};
constexpr bool HAS_LENGTHS = ${s.lengths}, HAS_SINK = ${s.sink}, NATURAL_LOG = ${s.log_base == "e"};

enum class Mask { none, skip, predicate, zero_fill, clamp };
enum class Swizzle { none, padded, permuted };
enum class Merge { none, kernel, cluster };
enum class Overlap { late, early, eager };

constexpr int SPLITS = ${v.splits}, TILE_KEYS = ${v.tile}, WARPS = ${v.warps}, STAGES = ${v.stages};
constexpr Mask MASK = Mask::${c.mask};
constexpr Swizzle SWIZZLE = Swizzle::${v.swizzle == "xor" and "permuted" or v.swizzle};
constexpr Merge MERGE = Merge::${c.merge};
constexpr Overlap OVERLAP = Overlap::${v.overlap};
constexpr bool BULK = ${v.copy == "bulk"}, EVICT_FIRST = ${v.evict == "first"};
constexpr bool INTERLEAVED = ${v.deal == "interleaved"}, QUERIES_FIRST = ${v.queries == "first"};
constexpr bool MERGE_LAZILY = ${c.merge == "kernel" and v.merge_reads == "lazy"};
constexpr int MERGE_LANES = ${c.merge_lanes}, SMEM_BYTES = ${c.smem_bytes};

#include "shape.cuh"
#include "tiles.cuh"
#include "gather.cuh"
#include "softmax.cuh"
#include "merge.cuh"

// Returns whether the split had any valid key.
KW_DEVICE bool attend(Shared& shared, const Place& at, const QueryCopy& queries, const Cache& cache, const int* row,
                      const int* lengths, float scale, Running& running) {
  const Indices indices = load_indices(row, lengths, at);
  if (QUERIES_FIRST) queries.start(shared);
  const uint64_t live = stage_slots(shared, cache, indices, at);
  if (!live) return copy_wait<0>(), false;
  if (!QUERIES_FIRST) queries.start(shared);

  Gather gather(shared, cache, live);
#pragma unroll
  for (int stage = 0; stage < STAGES; stage++) gather.refill(stage, true);
  gather.wait_for_queries();
  const QueryFragments q(shared);

  int stage = 0, parity = 0, buffer = 0;
#pragma unroll 1
  for (uint64_t left = live; left; left = TILES > 1 ? left & (left - 1) : 0) {
    const int* slots = shared.slots + lowest_bit(left) * TILE_KEYS;
    gather.wait(stage, parity);
    score(shared, stage, slots, q, scale, shared.scores[buffer]);
    const ValueFragments values(shared, stage, slots);
    __syncthreads();
    gather.refill(stage, false);
    running.accumulate(running.soften(shared.scores[buffer]), values);
    buffer = (buffer + 1) % SCORE_BUFFERS;
    if (++stage == STAGES) stage = 0, parity ^= 1;
  }
  return true;
}

extern "C" __global__ void __launch_bounds__(THREADS, ${c.least_blocks})
    sparse_attention(ATTENTION_INPUTS, uint32_t* out, float* lse, uint4* partial_values, float* partial_logs) {
  Shared& shared = dynamic_shared<Shared>();
  const Place at;
  const QueryCopy queries(ATTENTION_QUERIES, at);
  const int* row = first_index(indices + at.token * indices_token, at);

  prepare_shared(shared);
  if (OVERLAP == Overlap::eager) let_next_kernel_start();
  wait_for_previous_kernel();
  if (OVERLAP == Overlap::early) let_next_kernel_start();

  Running running(sink, at);
  const bool has_keys = attend(shared, at, queries, ATTENTION_CACHE, row, lengths, sm_scale * LOG2_E, running);
  if (OVERLAP == Overlap::late) let_next_kernel_start();

  const bool has_weight = has_keys || (HAS_SINK && at.split == 0);
  if constexpr (MERGE == Merge::none) write_whole(running, at, {out, lse});
  if constexpr (MERGE == Merge::kernel) write_split(running, has_weight, at, partial_values, partial_logs);
  if constexpr (MERGE == Merge::cluster) merge_in_cluster(shared, running, at, {out, lse});
}

//% if c.merge == "kernel" then
// Every head of every token is merged at once, by 2 * MERGE_LANES warps.
extern "C" __global__ void __launch_bounds__(${c.merge_threads}, 1)
    sparse_attention_merge(const uint4* partial_values, const float* partial_logs, uint32_t* out, float* lse) {
  const int64_t thread = (int64_t)blockIdx.x * ${c.merge_threads} + threadIdx.x;
  const int64_t row = (uint64_t)thread / (VECTORS * MERGE_LANES);
  const MergeShare share((uint64_t)thread % (VECTORS * MERGE_LANES));
  const uint4* values = opaque(share.first_value(partial_values + row * SPLITS * VECTORS));
  const float* logs = opaque(share.first_log(partial_logs + row * SPLITS));

  if (OVERLAP != Overlap::early) let_next_kernel_start();
  wait_for_previous_kernel();
  if (OVERLAP == Overlap::early) let_next_kernel_start();
  merge_row(values, logs, share, row, {out, lse});
}
//% end
