// Works through a Schedule. Tasks are handed out in order, and so are rows to choose from; a block holds at most one of
// each, and does whichever is ready. Two blocks share a multiprocessor. One takes rows only when it has no task that it
// can do, and so keeps the tensor cores busy while the other chooses.
//
// This ends however few blocks fit on the GPU. The first row that is not yet chosen from needs only its own tasks, and
// their slots are free. A block that is held up takes that row if nobody has it, and never waits for just one thing.
#pragma once
#include "choose.cuh"
#include "common/flags.cuh"
#include "common/launch.cuh"
#include "schedule.cuh"

template <typename Scorer, typename Selection>
struct Stream {
  using Batch = typename Scorer::Batch;
  static constexpr int THREADS = Scorer::THREADS, NONE = -1;

  // A barrier separates the uses.
  union Memory {
    typename Scorer::Shared scorer;
    Shared<Selection> team;
    int drawn;
  };

  Memory& shared;
  const Batch& batch;
  const Results& results;
  Schedule& schedule;
  float* scores;       // the ring, or the caller's own rows if it wants them
  int leader = 0;      // of the group of the block's latest task, in the list
  int first_busy = 0;  // no row before this one in the list still needs its slots

  KW_DEVICE void run() {
    const bool is_chooser = draw(&schedule.arrivals[multiprocessor_number() % MULTIPROCESSOR_COUNTERS]) % 2 == 0;
    const int listed = uniform(schedule.listed), tasks = uniform(schedule.tasks);
    int row = NONE, task = NONE;
    for (bool is_held_up = false; row < listed || task < tasks;) {
      if (row == NONE && (is_chooser || is_held_up)) row = draw(&schedule.next_row);
      if (row != NONE && row < listed && choose_if_scored(row)) {
        row = NONE;
        is_held_up = false;
        continue;
      }
      if (task == NONE) task = draw(&schedule.next_task);
      is_held_up = task >= tasks || !score_if_free(task);
      if (!is_held_up) task = NONE;
      if (is_held_up && row != NONE) __nanosleep(200);
    }
  }

 private:
  KW_DEVICE int draw(int* counter) {
    if (threadIdx.x == 0) shared.drawn = atomicAdd(counter, 1);
    __syncthreads();
    const int drawn = uniform(shared.drawn);
    __syncthreads();
    return drawn;
  }

  // The first listed row from `from` on that fails a test, which all later ones fail too. It is also a barrier.
  template <typename Test>
  KW_DEVICE int first_failing(int from, Test passes) {
    for (int passed = THREADS; passed == THREADS; from += passed) {
      const int own = from + threadIdx.x;
      passed = uniform(__syncthreads_count(own < schedule.listed && passes(schedule.rows()[own])));
    }
    return from;
  }

  KW_DEVICE uint32_t stride_of(const ListedRow& listed) const {
    return Batch::KEEP_SCORES ? batch.most_length : listed.tasks() * schedule.chunk;
  }

  KW_DEVICE float* scores_of(const ListedRow& listed) const {
    if constexpr (Batch::KEEP_SCORES) return scores + (int64_t)listed.row * batch.most_length;
    const uint32_t first_slot = (uint32_t)listed.first_task % schedule.ring_slots;
    return scores + first_slot * schedule.slot_scores + listed.place * stride_of(listed);
  }

  // Whether every group that began before this task has given up its slots.
  KW_DEVICE bool are_chosen_before(int task) {
    if (task <= 0) return true;
    const int end = first_failing(first_busy, [&](const ListedRow& listed) { return listed.first_task < task; });
    bool is_busy = false;
    for (int i = first_busy + threadIdx.x; i < end; i += THREADS) {
      ListedRow& listed = schedule.rows()[i];
      is_busy |= listed.place == 0 && acquire_count(&listed.progress) < listed.tasks() + listed.group_queries;
    }
    if (uniform(__syncthreads_or(is_busy))) return false;
    first_busy = end;
    return true;
  }

  KW_DEVICE bool score_if_free(int task) {
    leader = first_failing(leader, [&](const ListedRow& listed) { return listed.end_task <= task; });
    const ListedRow listed = schedule.rows()[leader];
    if (!are_chosen_before(uniform(listed.end_task - schedule.ring_slots))) return false;

    const Group group = listed.group().from_lane(0);  // which tells the compiler that every lane has the same
    const int chunk_steps = schedule.chunk / Scorer::STEP, first_step = (task - listed.first_task) * chunk_steps;
    const int steps = min(chunk_steps, Scorer::steps(group) - first_step);
    Scorer::score(shared.scorer, batch, group, uniform(first_step), uniform(steps), scores_of(listed),
                  uniform(stride_of(listed)));
    __syncthreads();
    if (threadIdx.x == THREADS - 1) release_count(&schedule.rows()[leader].progress);
    return true;
  }

  KW_DEVICE bool choose_if_scored(int number) {
    const ListedRow listed = schedule.rows()[number];
    int* progress = &schedule.rows()[number - listed.place].progress;
    const RowOutput<Batch> output(batch, results, listed.row, listed.source, scores_of(listed));
    Team<Selection> team(shared.team);
    if (!uniform(__syncthreads_or(threadIdx.x == 0 && acquire_count(progress) >= listed.tasks()))) return false;

    team.join(listed.length, batch.k());
    if (listed.length > batch.k())
      choose_best(team, output, listed.length);
    else
      output.template put_short_row<THREADS>(listed.length, threadIdx.x);
    output.mask_scores_past(listed.length);
    __syncthreads();
    const bool is_awaited = listed.first_task + schedule.ring_slots < schedule.tasks;
    if (threadIdx.x == THREADS - 1 && is_awaited) release_count(progress);
    return true;
  }
};
