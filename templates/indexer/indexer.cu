// The best k positions of each row. docs/indexer.md gives the meaning. A batch takes one of two ways:
//
//   few rows   indexer_score scores them all, and indexer_select chooses from each
//   many rows  indexer_count and indexer_list lay out the work, and indexer_stream does it, in a workspace that it uses
//              over and over
#include "score.cuh"
#include "shares.cuh"
#include "stream.cuh"

using Batch = BatchOf<${c.batch}>;
constexpr bool USE_WGMMA = ${c.use_wgmma}, EVICT_FIRST = ${v.evict == "first"};

using ShareScorer =
    ScorerOf<Batch, USE_WGMMA, ${c.share.warpgroups}, ${c.share.queries}, ${c.share.tiles}, ${v.stages}, EVICT_FIRST>;
using Selection = Sizes<FloatScores, ${c.most_k}, ${v.threads}, ${v.items}, ${v.cluster}, ${v.bins}>;
constexpr bool READS_AHEAD = ${v.handover == "ahead"};

// For a row that stays with one block: no cluster to meet, and no more items than the row can fill.
using SoloSelection =
    Sizes<FloatScores, ${c.most_k}, ${v.threads}, Selection::SOLO_LENGTH / ${v.threads}, 1, ${v.bins}>;
constexpr bool SOLO_DIFFERS = Selection::CLUSTER > 1 || SoloSelection::ITEMS < Selection::ITEMS;

using StreamScorer = ScorerOf<Batch, USE_WGMMA, 2, ${c.stream.queries}, ${c.stream.tiles}, 1, false>;
using StreamSelection = Sizes<FloatScores, ${c.most_k}, StreamScorer::THREADS, ${v.items}, 1, ${v.bins}>;
using RowStream = Stream<StreamScorer, StreamSelection>;
constexpr int CHUNK = ${c.stream.chunk};

static_assert(sizeof(ShareScorer::Shared) == ${c.share.smem_bytes});
static_assert(sizeof(Shared<Selection>) <= ${c.select_smem_bytes});
static_assert(sizeof(RowStream::Memory) <= ${c.stream.smem_bytes});
static_assert(sizeof(Schedule) == 1024 && sizeof(ListedRow) == 32 && sizeof(WindowCounts) == 16, "as in the script");

extern "C" __global__ void __launch_bounds__(ShareScorer::THREADS, ${v.blocks})
    indexer_score(INDEXER_INPUTS, float* scores) {
  ShareScorer::Shared& shared = dynamic_shared<ShareScorer::Shared>();
  if (threadIdx.x == 32) INDEXER_BATCH.prefetch_table(blockIdx.x);
  wait_for_previous_kernel();
  if (${v.handover ~= "late"}) let_next_kernel_start();
  score_share<ShareScorer, ${c.share.blocks}>(shared, INDEXER_BATCH, scores);
}

// A team for each row. With READS_AHEAD it gets ready while indexer_score runs. That kernel has waited for all earlier
// ones before it lets this one start, and writes only scores.
extern "C" __global__ void __launch_bounds__(Selection::THREADS, ${c.least_blocks})
    indexer_select(INDEXER_INPUTS, INDEXER_OUTPUTS, float* scores) {
  constexpr int THREADS = Selection::THREADS, EACH = cdiv(Selection::K, THREADS);
  const Batch batch = INDEXER_BATCH;
  const int row = blockIdx.x / Selection::CLUSTER;
  const bool leads = blockIdx.x % Selection::CLUSTER == 0;
  const auto wait_if = [](bool is_due) {
    if (!is_due) return;
    wait_for_previous_kernel();
    if (${v.overlap == "early"}) let_next_kernel_start();
  };

  // The script launches indexer_score only if a row could need scores.
  const bool is_ahead = READS_AHEAD && most_length > 0 && batch.needs_scores(most_length);
  wait_if(!is_ahead);
  const auto [source, length] = batch.extent<READS_AHEAD>(row);
  const bool is_short = length <= batch.k();

  // What a short row needs. If no source has to be read, this is asked for before the length has arrived.
  const int readable = Batch::HAS_SOURCES ? (is_short ? length : 0) : min(batch.k(), most_length);
  int first_pages[EACH];
#pragma unroll
  for (int i = 0, position = threadIdx.x; i < EACH; i++, position += THREADS)
    first_pages[i] = Batch::PAGED && position < readable && batch.exists(source)
                         ? load_word<READS_AHEAD>(batch.entry(source, position))
                         : 0;
  if (!leads && (is_short || length <= Selection::SOLO_LENGTH)) return;

  const RowOutput<Batch> output(batch, INDEXER_RESULTS, row, source, scores + (int64_t)row * most_length);
  if (is_short) {
    wait_if(is_ahead);
#pragma unroll
    for (int i = 0, position = threadIdx.x; i < EACH; i++, position += THREADS)
      if (position < batch.k()) output.put_in_order(position, length, first_pages[i]);
  } else if (SOLO_DIFFERS && length <= Selection::SOLO_LENGTH) {
    Team<SoloSelection> team(dynamic_shared<Shared<SoloSelection>>());
    wait_if(is_ahead);
    choose_best(team, output, length);
  } else {
    Team<Selection> team(dynamic_shared<Shared<Selection>>());
    team.join(length, batch.k());
    wait_if(is_ahead);
    choose_best(team, output, length);
  }
  if (leads) output.mask_scores_past(length);
}

// A warp for each row. It finishes the row if that needs no scores, and the first warps also count a window each.
extern "C" __global__ void indexer_count(INDEXER_INPUTS, INDEXER_OUTPUTS, WindowCounts* counts) {
  const Batch batch = INDEXER_BATCH;
  const int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (row >= rows) return;
  const auto [source, length] = batch.extent(row);
  if (32 * row < rows) count_window<StreamScorer, CHUNK>(batch, row, counts);
  if (!batch.needs_scores(length))
    RowOutput<Batch>(batch, INDEXER_RESULTS, row, source, nullptr).put_short_row<32>(length, lane_number());
}

// A block is one warp.
extern "C" __global__ void indexer_list(INDEXER_INPUTS, const WindowCounts* counts, int capacity, Schedule* schedule) {
  wait_for_previous_kernel();
  let_next_kernel_start();
  list_window<StreamScorer, CHUNK, ${c.stream.blocks}>(INDEXER_BATCH, blockIdx.x, counts, capacity, *schedule);
}

extern "C" __global__ void __launch_bounds__(StreamScorer::THREADS, 2)
    indexer_stream(INDEXER_INPUTS, INDEXER_OUTPUTS, Schedule* schedule, float* scores) {
  RowStream::Memory& shared = dynamic_shared<RowStream::Memory>();
  wait_for_previous_kernel();
  RowStream{shared, INDEXER_BATCH, INDEXER_RESULTS, *schedule, scores}.run();
}
