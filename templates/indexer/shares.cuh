// Scoring a batch of few rows: each block looks at all of them, and takes an equal share of the work. So ragged batches
// and wide tables cost nothing extra, and no kernel has to run first.
#pragma once
#include "groups.cuh"

template <typename Scorer, int BLOCKS>
KW_DEVICE void score_share(typename Scorer::Shared& shared, const typename Scorer::Batch& batch, float* scores) {
  constexpr bool SHARES = Scorer::MOST_QUERIES > 1;
  const auto group_at = [&](int first_row) {
    return find_group<Scorer::MOST_QUERIES>(batch, first_row + lane_number());
  };
  // A group counts in the lane of its first row.
  const auto steps_of = [](const Group& group) -> uint32_t {
    return !SHARES || group.first_row % 32 == lane_number() ? Scorer::steps(group) : 0;
  };
  // Fetching a step's keys takes about as long as multiplying them with two panels.
  const auto step_cost = [](const Group& group) -> uint32_t { return SHARES ? 2 + Scorer::panels(group) : 1; };

  if (const int row = 32 + 8 * threadIdx.x; row < batch.rows) batch.prefetch_extent(row);
  const Group first_group = group_at(0);
  uint32_t steps = steps_of(first_group), groups = steps > 0, cost = steps * step_cost(first_group);
#pragma unroll 3
  for (int row = 32; row < batch.rows; row += 32) {
    const Group group = group_at(row);
    steps += steps_of(group);
    groups += steps_of(group) > 0;
    cost += steps_of(group) * step_cost(group);
  }
  steps = warp_total(steps);
  groups = warp_total(groups);
  cost = SHARES ? warp_total(cost) : steps;

  // Groups are cut into pieces, and a block takes a run of those. A block that changes groups waits for its first keys
  // a second time and ends late, so while groups are few, each block gets one piece: every group has one, and the rest
  // go by cost. Otherwise a piece is a unit of cost or, if there are blocks to spare, a step.
  const bool by_cost = steps > BLOCKS, one_piece = by_cost && groups <= BLOCKS / 4;
  const uint32_t pieces = one_piece ? BLOCKS : by_cost ? cost : steps, each = pieces / BLOCKS, extra = pieces % BLOCKS;
  const uint32_t begin = blockIdx.x * each + min(blockIdx.x, extra), end = begin + each + (blockIdx.x < extra);
  if (begin == end) return;
  const float pieces_a_cost = __fdividef(BLOCKS - groups, cost);
  const auto pieces_in = [&](uint32_t cost, uint32_t groups) {
    return one_piece ? groups + __float2uint_rn(cost * pieces_a_cost) : cost;
  };

  uint32_t passed_cost = 0, passed_groups = 0;
#pragma unroll 1
  for (int row = 0; row < batch.rows && pieces_in(passed_cost, passed_groups) < end; row += 32) {
    const Group group = row == 0 ? first_group : group_at(row);
    const uint32_t own_steps = steps_of(group), own_cost = own_steps * (by_cost ? step_cost(group) : 1);
    const uint32_t counted = __ballot_sync(ALL_LANES, own_steps > 0);
    const uint32_t groups_before = passed_groups + __popc(counted & ((1u << lane_number()) - 1));
    const uint32_t cost_up_to = passed_cost + warp_running_total(own_cost);
    const uint32_t start = pieces_in(cost_up_to - own_cost, groups_before);
    const uint32_t stop = pieces_in(cost_up_to, groups_before + (own_steps > 0));
    uint32_t from = max(start, begin) - start, to = max(min(stop, end), start) - start;
    if (from < to && one_piece) {
      from = from * own_steps / (stop - start);
      to = to * own_steps / (stop - start);
    } else if (SHARES && from < to && by_cost) {
      from /= step_cost(group);
      to /= step_cost(group);
    }
    for (uint32_t left = __ballot_sync(ALL_LANES, from < to); left; left &= left - 1) {
      const int lane = __ffs(left) - 1;
      __syncthreads();  // the last group's queries are no longer read
      Scorer::score(shared, batch, group.from_lane(lane), __shfl_sync(ALL_LANES, from, lane),
                    __shfl_sync(ALL_LANES, to - from, lane), scores + (int64_t)(row + lane) * batch.most_length,
                    batch.most_length);
    }
    passed_cost = __shfl_sync(ALL_LANES, cost_up_to, 31);
    passed_groups += __popc(counted);
  }
}
