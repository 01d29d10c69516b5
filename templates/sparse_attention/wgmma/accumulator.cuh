// Adds each tile's values, weighted, to one half of the output's columns.
#pragma once
#include "relay.cuh"

namespace wgmma {

// 128 for the sums, which the tensor cores cannot take from a thread's first 24.
constexpr int ACCUMULATOR_REGISTERS = 160;

template <typename V>
KW_DEVICE void add_tile(Sums& sums, const Shared<V>& shared, uint32_t stage, uint32_t turn, int side) {
  const uint64_t weights =
      describe_operand(shared_address(shared.weights[weights_panel<V>(turn)])) + weights_chunk<V>(turn);
  const uint64_t values = describe_operand(shared_address(shared.tiles[stage][4 * side]), Tile<V>::PANEL_BYTES);
  pin(sums[0]), pin(sums[1]);
  multiplies_begin();
#pragma unroll
  for (int i = 0; i < V::TILE_KEYS / 8; i++) {
    const int step = i / 2, part = i % 2;
    multiply_rows<typename V::Element>(sums[part], weights + 2 * step,
                                       values + 2 * part * Tile<V>::PANEL_VECTORS + 16 * 8 * step);
  }
  multiplies_commit();
  multiplies_wait<0>();
  pin(sums[0]), pin(sums[1]);
}

// A split with no weight has a scale of 0, and writes no values.
template <typename V>
KW_DEVICE void write_sums(const Sums& sums, const Call<V>& call, const Place<V>& at, int side, float2 scales) {
  const int first_vector = side * VECTORS / 2 + threadIdx.x % 4;
#pragma unroll
  for (int half = 0; half < V::HALVES; half++) {
    const float scale = half ? scales.y : scales.x;
    const bool exists = at.has(at.head(half));
    if (V::RELAYS || at.is_whole()) {
      uint32_t* first = call.output.place(at.row(at.head(half)), first_vector);
#pragma unroll
      for (int i = 0; i < VECTORS / 2; i += 4)
        write_pairs_together(first + 4 * i, normalised<V>(sums[i / 16] + i % 16, half, scale), exists);
    } else if (exists && scale != 0) {
      uint4* first = call.partials.place(at, first_vector);
#pragma unroll
      for (int i = 0; i < VECTORS / 2; i += 4)
        call.partials.write(first, half, i, normalised<V>(sums[i / 16] + i % 16, half, scale));
    }
  }
}

// Of two splits, each finishes the side of the columns that has its number, and sends the other side across. A block
// has only one item, so its ring is free to be the inbox.
template <typename V>
KW_DEVICE void merge_in_cluster(Shared<V>& shared, const Sums& sums, const Call<V>& call, const Place<V>& at, int side,
                                float2 scales) {
  constexpr int EACH = VECTORS / 8;  // a thread's vectors of one head
  const auto across = [&](const void* here) { return in_cluster_block(shared_address(here), at.split ^ 1); };
  uint4* inbox = shared.tiles[0][0] + threadIdx.x % 128;
  const float* logs = shared.logs[threadIdx.x % 128 / 4];

  if (lane_number() == 0) barrier_arrive_across(across(&shared.inbox_free));
  if (side != at.split) {
    const uint32_t to = across(inbox), full = across(&shared.inbox_full);
    barrier_wait_for_cluster(shared_address(&shared.inbox_free));
    send(to, uint4{__float_as_uint(logs[0]), __float_as_uint(logs[1])}, full);
#pragma unroll
    for (int i = 0; i < V::HALVES * EACH; i++) {
      const int half = i / EACH, first = i % EACH * 4;
      send(to + (1 + i) * 128 * 16, normalised<V>(sums[first / 16] + first % 16, half, half ? scales.y : scales.x),
           full);
    }
    return;
  }

  if (threadIdx.x % 128 == 0) barrier_expect(shared_address(&shared.inbox_full), (1 + V::HALVES * EACH) * 128 * 16);
  barrier_wait_for_cluster(shared_address(&shared.inbox_full));
#pragma unroll
  for (int half = 0; half < V::HALVES; half++) {
    const float their_log = __uint_as_float(half ? inbox->y : inbox->x), top = fmaxf(logs[half], their_log);
    const float own = merge_weight(logs[half], top), theirs = merge_weight(their_log, top), total = own + theirs;
    const auto log = [&] { return top + __log2f(total); };
    const float share = (total == 0 ? 0 : __fdividef(1, total)) * call.output.keys_share(at.head(half), log());
    const float own_scale = (half ? scales.y : scales.x) * (own * share), their_scale = theirs * share;
    const bool exists = at.has(at.head(half));
    uint32_t* to = call.output.place(at.row(at.head(half)), side * VECTORS / 2 + threadIdx.x % 4);
    if (exists && side == 0 && threadIdx.x % 4 == 0) call.output.write_summary(at.row(at.head(half)), {log()});
#pragma unroll
    for (int i = 0; i < EACH; i++) {
      const uint4 sent = inbox[(1 + half * EACH + i) * 128];
      const auto pair = [&](int j, uint32_t packed) {
        const float4& sum = sums[i / 4][i % 4 * 4 + j];
        const float2 other = V::Element::unpack(packed);
        return V::Element::pack((half ? sum.z : sum.x) * own_scale + other.x * their_scale,
                                (half ? sum.w : sum.y) * own_scale + other.y * their_scale);
      };
      write_pairs_together(to + 16 * i, {pair(0, sent.x), pair(1, sent.y), pair(2, sent.z), pair(3, sent.w)}, exists);
    }
  }
}

template <typename V>
KW_DEVICE void finish_sums(Shared<V>& shared, Sums& sums, const Call<V>& call, const Place<V>& at, int side,
                           float2 scales, const Turn<V::RING>& ring) {
  if constexpr (V::MERGE == Merge::cluster) {
    merge_in_cluster(shared, sums, call, at, side, scales);
  } else {
    if (V::RELAYS && at.piece == 0) return hand_on(shared, sums, call, side, scales);
    if (V::RELAYS && at.piece > 0) scales = take_in(shared, sums, call, at, side, scales, ring);
    write_sums(sums, call, at, side, scales);
  }
}

template <typename V>
KW_DEVICE void accumulate(Shared<V>& shared, const Call<V>& call, int side) {
  Turn<V::RING> ring;
  Turn<2> turn;
#pragma unroll 1
  for (Items<V> items(call); items.has_more();) {
#pragma unroll
    for (int part = 0; part < Tile<V>::OF_QUERIES; part++) ring.advance();
    Sums sums = {};
    float4 factors;
    Label label = {};
#pragma unroll 1
    for (; !label.is_last; ring.advance(), turn.advance()) {
      turn.wait_until_full(shared.weighed);
      factors = shared.factors[turn.at][threadIdx.x % 128 / 4];
      label = shared.labels[ring.at];
      if (__any_sync(ALL_LANES, factors.x != 1 || factors.y != 1))
        decay_sums(sums[0], factors.x, factors.y), decay_sums(sums[1], factors.x, factors.y);
      add_tile(sums, shared, ring.at, turn.at, side);
      release(shared, ring.at);
      if (lane_number() == 0) barrier_arrive(shared_address(&shared.used[turn.at]));
    }
    finish_sums(shared, sums, call, items.current(label), side, {factors.z, factors.w}, ring);
    items.advance(label);
  }
}

}  // namespace wgmma
