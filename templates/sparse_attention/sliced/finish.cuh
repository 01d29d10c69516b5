// From the teams' sums to the block's result, which goes to the output, the merge kernel, or the other block of its
// cluster.
#pragma once
#include "../merge.cuh"
#include "running.cuh"

namespace sliced {

// A warp's columns of the block's result. Of two teams, each finishes the panel of every slice that has its number.
// Each lane works out the factors of one head for the whole warp.
template <typename V>
class Result {
 public:
  // All the teams' threads call this. With `whole`, the output, the block has all of the row's keys.
  KW_DEVICE Result(Shared<V>& shared, const Running<V>& running, const Place<V>& at, const Seat<V>& seat,
                   const Output<V>* whole)
      : at(at), seat(seat) {
    Team<V>& own = shared.teams[seat.team];
    const Team<V>& other = shared.teams[V::TEAMS - 1 - seat.team];
    if (seat.team == 0)
      keep<0>(running, own);
    else
      keep<V::TEAMS - 1>(running, own);
    running.post_totals(own, seat);
    named_barrier_wait(ALL_TEAMS, V::TEAMS * TEAM_THREADS);

    HeadTotals all = own.totals[lane_number() % HEADS];
    const float2 factors = V::TEAMS > 1 ? join(all, other.totals[lane_number() % HEADS]) : float2{1, 0};
    keys = {all.top + __log2f(all.whole), all.largest};
    const float scale = reciprocal(all.divisor) * (whole ? whole->keys_share(head(), keys.log) : 1);
    multiply(factors.x * scale);
    if (V::TEAMS > 1)
      add_times(factors.y * scale, [&](int half, int i) { return other.traded[half][i][threadIdx.x % TEAM_THREADS]; });
  }

  KW_DEVICE void write_whole(const Output<V>& output) const {
    for_each_run([&](int64_t row, int number, const WideRun& run) {
      uint4* to = reinterpret_cast<uint4*>(output.first_pair(row)) + 2 * number;
      store_global(to, {run.pairs[0], run.pairs[1], run.pairs[2], run.pairs[3]});
      store_global(to + 1, {run.pairs[4], run.pairs[5], run.pairs[6], run.pairs[7]});
    });
    if (writes_summary()) output.write_summary(at.row(head()), keys);
  }

  // A split with no key writes only its summaries. output.cuh has the order of the values.
  KW_DEVICE void write_split(const Partials<V>& partials, bool has_keys) const {
    if (writes_summary()) partials.write_summary(at, head(), keys);
    if (!has_keys) return;
    for_each_run([&](int64_t row, int number, const WideRun& run) {
      uint4* first = partials.values + (row * V::SPLITS + at.split) * VECTORS + number / 2 * 4;
      uint2* to = reinterpret_cast<uint2*>(first) + number % 2;
#pragma unroll
      for (int i = 0; i < 4; i++) to[2 * i] = {run.pairs[i], run.pairs[i + 4]};
    });
  }

  // Of two splits, each finishes the pair of slices that has its number, and sends the other pair across.
  KW_DEVICE void merge_in_cluster(Shared<V>& shared, const Output<V>& output) {
    const uint4* inbox = shared.inbox[0] + 64 * seat.team + threadIdx.x % 64;
    cluster_wait();
    if (seat.slice / 2 != at.split) return send_across(inbox, &shared.inbox_full);

    barrier_wait_for_cluster(shared_address(&shared.inbox_full));
    const float their_log = __uint_as_float(inbox->x), top = fmaxf(keys.log, their_log);
    const float own = merge_weight(keys.log, top), theirs = merge_weight(their_log, top);
    keys.log = top + __log2f(own + theirs);
    const float scale = reciprocal(own + theirs) * output.keys_share(head(), keys.log);
    multiply(own * scale);
    add_times(theirs * scale, [&](int half, int i) {
      const uint4 sent = inbox[(1 + (half * KEPT + i) / 2) * INBOX_THREADS];
      const float2 upper = BFloat16::unpack(i % 2 ? sent.z : sent.x), lower = BFloat16::unpack(i % 2 ? sent.w : sent.y);
      return float4{upper.x, upper.y, lower.x, lower.y};
    });
    write_whole(output);
  }

 private:
  static constexpr int HEADS = 8 * V::HALVES, KEPT = FRAGMENTS / V::TEAMS, INBOX_THREADS = V::TEAMS * TEAM_THREADS / 2;

  static KW_DEVICE float reciprocal(float total) { return total == 0 ? 0 : __fdividef(1, total); }
  static KW_DEVICE uint2 pack(const float4& four) {
    return {BFloat16::pack(four.x, four.y), BFloat16::pack(four.z, four.w)};
  }

  // Adds the other team's totals. Returns the factors for this team's sums, and the other's.
  static KW_DEVICE float2 join(HeadTotals& all, const HeadTotals& other) {
    const float top = fmaxf(all.top, other.top), own = exp2_fast(all.top - top), theirs = exp2_fast(other.top - top);
    all = {top, own * all.whole + theirs * other.whole, own * all.divisor + theirs * other.divisor,
           fmaxf(all.largest, other.largest)};
    return {own, theirs};
  }

  KW_DEVICE int head() const { return at.first_head + lane_number() % HEADS; }
  KW_DEVICE bool writes_summary() const { return threadIdx.x < HEADS && at.has(head()); }

  template <int TEAM>
  KW_DEVICE void keep(const Running<V>& running, Team<V>& team) {
#pragma unroll
    for (int i = 0; i < V::HALVES * FRAGMENTS; i++) {
      const int half = i / FRAGMENTS, fragment = i % FRAGMENTS;
      if (fragment / KEPT == TEAM)
        sums[half][fragment % KEPT] = running.sums[half][fragment];
      else
        store_shared_floats(shared_address(&team.traded[half][fragment % KEPT][threadIdx.x % TEAM_THREADS]),
                            running.sums[half][fragment]);
    }
  }

  // The factors of the two heads in a fragment, from the lanes that worked them out.
  KW_DEVICE float2 fetch(float factor, int half) const {
    const int first = 8 * seat.half(half) + 2 * seat.quarter;
    return {__shfl_sync(ALL_LANES, factor, first), __shfl_sync(ALL_LANES, factor, first + 1)};
  }

  KW_DEVICE void multiply(float factor) {
#pragma unroll
    for (int half = 0; half < V::HALVES; half++) {
      const float2 both = fetch(factor, half);
#pragma unroll
      for (float4& sum : sums[half]) sum = times(sum, both);
    }
  }

  template <typename Fragment>
  KW_DEVICE void add_times(float factor, Fragment fragment) {
#pragma unroll
    for (int half = 0; half < V::HALVES; half++) {
      const float2 both = fetch(factor, half);
#pragma unroll
      for (int i = 0; i < KEPT; i++) sums[half][i] = add(sums[half][i], times(fragment(half, i), both));
    }
  }

  KW_DEVICE void send_across(const uint4* inbox, const uint64_t* full) const {
    const uint32_t to = in_cluster_block(shared_address(inbox), at.split ^ 1);
    const uint32_t barrier = in_cluster_block(shared_address(full), at.split ^ 1);
    send(to, uint4{__float_as_uint(keys.log)}, barrier);
#pragma unroll
    for (int i = 0; i < V::HALVES * KEPT; i += 2) {
      const uint2 first = pack(sums[i / KEPT][i % KEPT]), second = pack(sums[i / KEPT][i % KEPT + 1]);
      send(to + (1 + i / 2) * INBOX_THREADS * 16, uint4{first.x, first.y, second.x, second.y}, barrier);
    }
  }

  // Calls write(row, number of a run, the run). Transposed, lane 4g + t has run t of a panel, for head g of every 8.
  template <typename Write>
  KW_DEVICE void for_each_run(Write write) const {
#pragma unroll
    for (int first = 0; first < V::HALVES * KEPT; first += 4) {
      WideRun run;
#pragma unroll
      for (int i = 0; i < 4; i++) {
        const uint2 pairs = pack(sums[first / KEPT][first % KEPT + i]);
        run.pairs[i] = transpose_matrix(pairs.x);
        run.pairs[i + 4] = transpose_matrix(pairs.y);
      }
      const int head = at.first_head + 8 * seat.half(first / KEPT) + lane_number() / 4;
      const int panel = SLICE_PANELS * seat.slice + seat.team + first % KEPT / 4;
      if (at.has(head)) write(at.row(head), 4 * panel + seat.quarter, run);
    }
  }

  const Place<V>& at;
  const Seat<V>& seat;
  float4 sums[V::HALVES][KEPT];
  Summary keys;  // of the lane's head
};

}  // namespace sliced
