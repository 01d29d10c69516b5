// Where a block's result goes: to the output, to the merge kernel, or to the other blocks of its cluster.
#pragma once

KW_DEVICE void write_whole(const Running& running, const Place& at, const Output& output) {
  uint32_t* first = output.place(at.row(at.head(0)), Running::first_vector());
  running.finish(
      at, true, [&](int head, float log) { output.write_log(at.row(head), log); },
      [&](int half, int vector, const uint4& pairs) {
        Output::write_pairs(first + half * 8 * (LATENT / 2) + 4 * vector, pairs);
      });
}

KW_DEVICE void write_split(const Running& running, bool has_weight, const Place& at, const Partials& partials) {
  uint4* first = partials.place(at, Running::first_vector());
  running.finish(
      at, has_weight, [&](int head, float log) { partials.write_log(at, head, log); },
      [&](int half, int vector, const uint4& pairs) { Partials::write(first, half, vector, pairs); });
}

// Each block sends each head to the block that owns it, which waits until its inbox is full.
KW_DEVICE void merge_in_cluster(Shared& shared, const Running& running, const Place& at, const Output& output) {
  const auto place = [&](int head) { return head % 16 / SPLITS * SPLITS + at.split; };
  const auto at_owner = [&](int head, const void* local) {
    return in_cluster_block(shared_address(local), head % 16 % SPLITS);
  };
  const int inbox_rows = cdiv(at.heads() - at.split, SPLITS) * SPLITS;
  if (threadIdx.x == 0) barrier_expect(shared_address(&shared.inbox_full), inbox_rows * (2 * LATENT + 4));
  cluster_wait();
  running.finish(
      at, true,
      [&](int head, float log) {
        send(at_owner(head, &shared.inbox_logs[place(head)]), log, at_owner(head, &shared.inbox_full));
      },
      [&](int half, int vector, const uint4& pairs) {
        const int head = at.head(half);
        send(at_owner(head, &shared.inbox_values[place(head)][Running::first_vector()]) + 16 * vector, pairs,
             at_owner(head, &shared.inbox_full));
      });
  barrier_wait_for_cluster(shared_address(&shared.inbox_full));

  constexpr int ROW_THREADS = VECTORS * MERGE_LANES;
#pragma unroll
  for (int first = 0; first < OWNED_HEADS * ROW_THREADS; first += THREADS) {
    const int owned = (first + threadIdx.x) / ROW_THREADS, in_block = owned * SPLITS + at.split;
    const MergeShare share((first + threadIdx.x) % ROW_THREADS);
    if (in_block < at.heads())
      merge_row(share.first_value(shared.inbox_values[owned * SPLITS]),
                share.first_log(shared.inbox_logs + owned * SPLITS), share, at.row(at.first_head + in_block), output);
  }
}
