// A group is some neighbouring rows that need scores and have one source, so that their keys are read once for all.
#pragma once
#include "common/warp.cuh"

struct Group {
  int first_row, queries;
  int source;
  int length;  // of its longest row. The others are scored as far, and nobody reads what lies past their ends

  // From the lane that holds it, to the whole warp.
  KW_DEVICE Group from_lane(int lane) const {
    const auto take = [&](int value) { return __shfl_sync(ALL_LANES, value, lane); };
    return {take(first_row), take(queries), take(source), take(length)};
  }
};

// A warp looks at 32 rows, one for each lane, and gives each its group. A row that needs no scores has an empty one.
template <int MOST_QUERIES, typename Batch>
KW_DEVICE Group find_group(const Batch& batch, int row) {
  const bool is_row = row < batch.rows;
  const auto [source, length] = batch.extent(min(row, batch.rows - 1));
  const bool is_scored = is_row && batch.needs_scores(length);
  Group group = {row, is_scored, source, is_scored ? length : 0};
  if constexpr (MOST_QUERIES > 1) {
    const uint32_t lane = lane_number(), up_to_lane = ~0u >> (31 - lane), scored = __ballot_sync(ALL_LANES, is_scored);
    const uint32_t same = __ballot_sync(ALL_LANES, __shfl_up_sync(ALL_LANES, source, 1) == source);
    const uint32_t follows = same & scored & scored << 1;
    if (follows == 0) return group;

    const uint32_t run_start = 31 - __clz(~follows & up_to_lane), place = (lane - run_start) % MOST_QUERIES;
    const uint32_t later_groups = __ballot_sync(ALL_LANES, place == 0) & ~up_to_lane;
    const int left = (later_groups ? __ffs(later_groups) - 1 : 32) - lane;
#pragma unroll
    for (int step = 1; step < MOST_QUERIES; step *= 2) {
      const int further = __shfl_down_sync(ALL_LANES, group.length, step);
      if (step < left) group.length = max(group.length, further);
    }
    group.length = __shfl_sync(ALL_LANES, group.length, lane - place);
    group.first_row = row - place;
    group.queries = is_scored ? place + left : 0;
  }
  return group;
}
