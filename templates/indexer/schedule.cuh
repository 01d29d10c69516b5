// The work of a batch of many rows, laid out so that it fits a workspace of a fixed size.
//
// A *task* scores one group against one chunk of its keys. Tasks are numbered group by group, and each has a slot of
// the *ring*, which holds scores. A group's slots are together: they start at its first task's number modulo the ring's
// size, and may run on past its end into spare slots. They are used again once the group's rows have been chosen from.
//
// A warp counts the work of a *window* of 32 rows. Then, in a second kernel, it adds up the counts and lists its rows.
#pragma once
#include "groups.cuh"

constexpr int CHUNK_SIZES = 3;  // each half of the one before
constexpr int MULTIPROCESSOR_COUNTERS = 248;

struct alignas(16) WindowCounts {
  int rows;  // that need scores
  int tasks[CHUNK_SIZES];
};

// A row that needs scores.
struct alignas(32) ListedRow {
  int row, source, length, group_length;
  int first_task, end_task;       // the group's
  uint16_t place, group_queries;  // place: among the group's rows
  int progress;  // in a group's first row: how many of its tasks are done, plus how many of its rows are chosen from

  KW_DEVICE Group group() const { return {row - place, group_queries, source, group_length}; }
  KW_DEVICE int tasks() const { return end_task - first_task; }
};

// The listed rows follow it.
struct alignas(32) Schedule {
  int listed, tasks;
  int chunk;  // positions
  int ring_slots, slot_scores;
  int next_task, next_row;
  int arrivals[MULTIPROCESSOR_COUNTERS];  // of blocks

  KW_DEVICE ListedRow* rows() { return reinterpret_cast<ListedRow*>(this + 1); }
};

KW_DEVICE int tasks_of(const Group& group, uint32_t chunk) { return (group.length + chunk - 1) / chunk; }

// A group's tasks are counted in its last row, so that all its rows have the same number before them.
KW_DEVICE int tasks_counted_in(int row, const Group& group, uint32_t chunk) {
  return row == group.first_row + group.queries - 1 ? tasks_of(group, chunk) : 0;
}

template <typename Scorer, int MOST_CHUNK>
KW_DEVICE void count_window(const typename Scorer::Batch& batch, int window, WindowCounts* counts) {
  static_assert((MOST_CHUNK >> (CHUNK_SIZES - 1)) % Scorer::STEP == 0, "a chunk is whole steps");
  const int row = 32 * window + lane_number();
  const Group group = find_group<Scorer::MOST_QUERIES>(batch, row);
  WindowCounts own = {warp_total<int>(group.queries > 0)};
#pragma unroll
  for (int i = 0; i < CHUNK_SIZES; i++) own.tasks[i] = warp_total(tasks_counted_in(row, group, MOST_CHUNK >> i));
  if (lane_number() == 0) counts[window] = own;
}

// Of the first `windows`.
KW_DEVICE WindowCounts add_up(const WindowCounts* counts, int windows) {
  WindowCounts sum = {};
#pragma unroll 8
  for (int window = lane_number(); window < windows; window += 32) {
    const WindowCounts one = counts[window];
    sum.rows += one.rows;
#pragma unroll
    for (int i = 0; i < CHUNK_SIZES; i++) sum.tasks[i] += one.tasks[i];
  }
  sum.rows = warp_total(sum.rows);
#pragma unroll
  for (int& tasks : sum.tasks) tasks = warp_total(tasks);
  return sum;
}

// The workspace has room for `capacity` scores, which is at least twice the slots of the largest possible group.
template <typename Scorer, int MOST_CHUNK, int BLOCKS>
KW_DEVICE void list_window(const typename Scorer::Batch& batch, int window, const WindowCounts* counts, int capacity,
                           Schedule& schedule) {
  const int row = 32 * window + lane_number();
  const Group group = find_group<Scorer::MOST_QUERIES>(batch, row);
  const WindowCounts all = add_up(counts, cdiv(batch.rows, 32)), earlier = add_up(counts, window);

  // The largest chunk that gives blocks enough tasks to end together.
  int chunk = MOST_CHUNK, tasks = all.tasks[0], first_task = earlier.tasks[0];
#pragma unroll
  for (int i = 1; i < CHUNK_SIZES; i++) {
    if (tasks >= 6 * BLOCKS) break;
    chunk = MOST_CHUNK >> i;
    tasks = all.tasks[i];
    first_task = earlier.tasks[i];
  }

  const int counted = tasks_counted_in(row, group, chunk);
  const int number = earlier.rows + warp_running_total<int>(group.queries > 0) - 1;
  first_task += warp_running_total(counted) - counted;
  if (group.queries > 0)
    schedule.rows()[number] = {row,
                               group.source,
                               batch.extent(row).length,
                               group.length,
                               first_task,
                               first_task + tasks_of(group, chunk),
                               (uint16_t)(row - group.first_row),
                               (uint16_t)group.queries};
  if (window > 0) return;

  for (int i = lane_number(); i < MULTIPROCESSOR_COUNTERS; i += 32) schedule.arrivals[i] = 0;
  if (lane_number() > 0) return;
  schedule.listed = all.rows;
  schedule.tasks = tasks;
  schedule.chunk = chunk;
  schedule.slot_scores = Scorer::MOST_QUERIES * chunk;
  schedule.ring_slots =
      Scorer::Batch::KEEP_SCORES ? tasks : capacity / schedule.slot_scores - cdiv(batch.most_length, chunk);
  schedule.next_task = schedule.next_row = 0;
}
