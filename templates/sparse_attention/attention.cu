// Sparse attention. Each token attends to the cache slots that its row of `indices` names; a slot outside the cache is
// skipped. docs/sparse-attention.md says what each parameter means.
//
// A row is dealt to the splits in chunks of 16 positions, and a block takes its share a tile at a time. Each split ends
// with a normalised result and its log-sum-exp, which a second kernel or the block's cluster merges. How a block works
// on its tiles is its family's business: mma/family.cuh or wgmma/family.cuh.
#include "common/copy.cuh"
#include "common/launch.cuh"
#include "common/memory.cuh"
#include "common/mma.cuh"

using Element = ${c.element};
constexpr int HEADS = ${s.heads}, TOPK = ${s.topk}, ROPE = ${s.rope}, PAGE_SIZE = ${s.page_size};
constexpr bool HAS_LENGTHS = ${s.lengths}, HAS_SINK = ${s.sink}, NATURAL_LOG = ${s.log_base == "e"}, FP8 = ${c.fp8};

enum class Mask { none, skip, predicate, zero_fill, clamp };
enum class Merge { none, kernel, cluster };
enum class Overlap { late, early, eager };

constexpr int SPLITS = ${v.splits}, TILE_KEYS = ${v.tile}, STAGES = ${v.stages}, GROUP_HEADS = ${c.group_heads};
constexpr int THREADS = ${c.threads}, GATHER_THREADS = ${c.gather_threads}, SHARERS = ${c.sharers};
constexpr Mask MASK = Mask::${c.mask};
constexpr Merge MERGE = Merge::${c.merge};
constexpr Overlap OVERLAP = Overlap::${v.overlap};
constexpr bool EVICT_FIRST = ${v.evict == "first"}, INTERLEAVED = ${v.deal == "interleaved"};
constexpr bool MERGE_LAZILY = ${c.merge == "kernel" and v.merge_reads == "lazy"};
constexpr int MERGE_LANES = ${c.merge_lanes}, SMEM_BYTES = ${c.smem_bytes};

#include "shape.cuh"
#include "place.cuh"
#include "slots.cuh"
#include "packed.cuh"
#include "softmax.cuh"
#include "merge.cuh"

struct Call {
  Queries queries;
  Cache cache;
  const int* indices;
  int64_t indices_token;
  const int* lengths;
  const float* sink;
  float sm_scale;
  int tokens;
  Output output;
  Partials partials;

  KW_DEVICE float scale() const { return sm_scale * LOG2_E; }
};

KW_DEVICE void begin_after_previous_kernel() {
  if (OVERLAP == Overlap::eager) let_next_kernel_start();
  wait_for_previous_kernel();
  if (OVERLAP == Overlap::early) let_next_kernel_start();
}

//% if v.family == "mma" then
enum class Swizzle { none, padded, permuted };
constexpr Swizzle SWIZZLE = Swizzle::${v.swizzle == "xor" and "permuted" or v.swizzle};
constexpr int WARPS = ${v.warps};
constexpr bool BULK = ${v.copy == "bulk"}, QUERIES_FIRST = ${v.queries == "first"};
#include "mma/family.cuh"
//% else
constexpr int RING = ${c.ring}, HELD_PANELS = ${c.held_panels}, LEAD_PANELS = ${min(v.lead, (512 + s.rope) // 64)};
constexpr int PRODUCER_REGISTERS = ${c.producer_registers}, SCORER_REGISTERS = ${c.scorer_registers};
#include "wgmma/family.cuh"
//% end

extern "C" __global__ void __launch_bounds__(THREADS, ${c.least_blocks})
    sparse_attention(ATTENTION_INPUTS, uint32_t* out, float* lse, uint4* partial_values, float* partial_logs, int tokens) {
  attend({ATTENTION_QUERIES, ATTENTION_CACHE, indices, indices_token, lengths, sink, sm_scale, tokens, {out, lse},
          {partial_values, partial_logs}});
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
