// Where a block's result goes: to the output, to the merge kernel, or to the other blocks of its cluster.
#pragma once
#include "../merge.cuh"
#include "multiply.cuh"

namespace mma {

template <typename V>
KW_DEVICE void write_whole(const Running<V>& running, const Place<V>& at, const Output<V>& output) {
  uint32_t* first = output.place(at.row(at.head(0)), running.first_vector());
  running.finish(
      at, true, &output, [&](int head, const Summary& keys) { output.write_summary(at.row(head), keys); },
      [&](int half, int vector, const uint4& pairs) {
        write_pairs(first + half * 8 * output.head_pairs() + 4 * vector, pairs);
      });
}

template <typename V>
KW_DEVICE void write_split(const Running<V>& running, bool has_keys, const Place<V>& at, const Partials<V>& partials) {
  uint4* first = partials.place(at, running.first_vector());
  running.finish(
      at, has_keys, nullptr, [&](int head, const Summary& keys) { partials.write_summary(at, head, keys); },
      [&](int half, int vector, const uint4& pairs) { partials.write(first, half, vector, pairs); });
}

// Each block sends each head to the block that owns it, which waits until its inbox is full. Block r owns heads r,
// r + SPLITS, and so on.
template <typename V>
KW_DEVICE void merge_in_cluster(Shared<V>& shared, const Running<V>& running, const Place<V>& at,
                                const Output<V>& output) {
  constexpr int SPLITS = V::SPLITS, ROW_THREADS = MergeShare<V>::THREADS;
  const auto place = [&](int head) { return head % 16 / SPLITS * SPLITS + at.split; };
  const auto at_owner = [&](int head, const void* local) {
    return in_cluster_block(shared_address(local), head % 16 % SPLITS);
  };
  const int inbox_rows = cdiv(at.heads() - at.split, SPLITS) * SPLITS;
  if (threadIdx.x == 0) barrier_expect(shared_address(&shared.inbox_full), inbox_rows * (2 * LATENT + 4));
  cluster_wait();
  running.finish(
      at, true, nullptr,
      [&](int head, const Summary& keys) {
        send(at_owner(head, &shared.inbox_logs[place(head)]), keys.log, at_owner(head, &shared.inbox_full));
      },
      [&](int half, int vector, const uint4& pairs) {
        const int head = at.head(half);
        send(at_owner(head, &shared.inbox_values[place(head)][running.first_vector()]) + 16 * vector, pairs,
             at_owner(head, &shared.inbox_full));
      });
  barrier_wait_for_cluster(shared_address(&shared.inbox_full));

#pragma unroll
  for (int first = 0; first < V::INBOX_ROWS / SPLITS * ROW_THREADS; first += V::THREADS) {
    const int owned = (first + threadIdx.x) / ROW_THREADS, in_block = owned * SPLITS + at.split;
    const MergeShare<V> share((first + threadIdx.x) % ROW_THREADS);
    if (in_block < at.heads())
      merge_row(share.first_value(shared.inbox_values[owned * SPLITS]),
                share.first_log(shared.inbox_logs + owned * SPLITS), share, at.row(at.first_head + in_block), output);
  }
}

}  // namespace mma
