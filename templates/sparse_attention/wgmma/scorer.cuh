// Multiplies each tile of keys by the queries, and hands the softmax's weights to the accumulators.
//
// This one chain of work sets the block's pace, and a warp cannot run ahead of the multiplies that it starts. So it
// asks its barriers while it waits for the last of those, and holds a tile's weights back until the next tile's
// multiplies are nearly through, so that the accumulators have the tensor cores during that tile's softmax.
#pragma once
#include "quarantine.cuh"
#include "ring.cuh"

namespace wgmma {

template <typename V>
class Scorer {
 public:
  KW_DEVICE Scorer(Shared<V>& shared, const Call<V>& call) : shared(shared), call(call) {}

  KW_DEVICE void score_next(Items<V>& items) {
    Softmax<V, true> softmax;
    Label label;
    if (V::MERGE != Merge::kernel) call.output.prefetch_sink(items.current().head(threadIdx.x % 2));
    take_queries();
    ring.wait_until_full(shared.filled);
#pragma unroll 1
    for (bool holds_weights = false;;) {
      const uint32_t stage = ring.at;
      label = shared.labels[stage];
      const Owners owners = reinterpret_cast<const Owners*>(shared.owners[stage])[threadIdx.x % 4];
      start_multiplies(holds_weights);
      ring.advance();
      const bool next_is_there = ring.is_full(shared.filled);
      turn.wait_until_free(shared.used);
      multiplies_wait<0>();
      pin(dots);

      if constexpr (V::UNITED > 1) quarantine<V>(shared.tiles[stage][0], dots);
      write(softmax.take_lazily(dots, call.inputs.scale(), [&](Logits<V>& logits) {
        V::UNITED > 1 ? mask(logits, owners) : mask(logits, label.valid);
      }));
      if (label.is_last) break;
      holds_weights = __all_sync(ALL_LANES, next_is_there);
      if (!holds_weights) publish(), hand_over_if(true), ring.wait_until_full(shared.filled);
    }
    finish(items.current(label), softmax.totals());
    items.advance(label);
  }

 private:
  static constexpr int QUERY_TILES = Tile<V>::OF_QUERIES, PANEL_VECTORS = Tile<V>::PANEL_VECTORS;

  // Of a lane's keys, a byte each.
  struct alignas(V::TILE_KEYS / 4) Owners {
    uint32_t words[V::TILE_KEYS / 16];
  };

  static KW_DEVICE int first_row() { return warp_number() % 4 * 16; }
  KW_DEVICE float4& factors() const { return shared.factors[turn.at][threadIdx.x % 128 / 4]; }

  KW_DEVICE void take_queries() {
    uint32_t stages[QUERY_TILES];
#pragma unroll
    for (int part = 0; part < QUERY_TILES; part++, ring.advance())
      ring.wait_until_full(shared.filled), stages[part] = ring.at;
    const uint4* rows = shared.tiles[first_row() < V::TILE_KEYS ? stages[0] : stages[QUERY_TILES - 1]][0] +
                        8 * (first_row() % V::TILE_KEYS);
#pragma unroll
    for (int i = 0; i < 4 * (V::PANELS - V::HELD_PANELS); i++)
      shared.queries[i / 4][8 * first_row() + i % 4 * 32 + lane_number()] =
          rows[(V::HELD_PANELS + i / 4) * PANEL_VECTORS + i % 4 * 32 + lane_number()];
#pragma unroll
    for (int i = 0; i < 4 * V::HELD_PANELS; i++)
      held[i] = load_matrices(shared_address(rows + i / 4 * PANEL_VECTORS) +
                              swizzled_offset(lane_number() % 16, i % 4 * 2 + lane_number() / 16));
    publish_operand();
    named_barrier_wait(SCORERS, 128);
#pragma unroll
    for (uint32_t stage : stages) release<ACCUMULATOR_WARPS / 4>(shared, stage);
  }

  KW_DEVICE void start_multiplies(bool holds_weights) {
    const uint64_t keys = describe_operand(shared_address(shared.tiles[ring.at]));
    const uint64_t queries = describe_operand(shared_address(shared.queries));
    publish();  // those weights; and the keys, for the producers, who do not wait for their copies
    multiplies_begin();
#pragma unroll
    for (int i = 0; i < 4 * V::PANELS; i++) {
      const int panel = i / 4, step = 2 * (i % 4);
      const uint64_t b = keys + panel * PANEL_VECTORS + step;
      if (i == 4 * (V::PANELS - V::LEAD_PANELS)) hand_over_if(holds_weights);
      if (i == 0)
        multiply<typename V::Element, false>(dots, held[0], b);
      else if (panel < V::HELD_PANELS)
        multiply<typename V::Element, true>(dots, held[i], b);
      else
        multiply<typename V::Element, true>(dots, queries + (panel - V::HELD_PANELS) * 8 * V::GROUP_HEADS + step, b);
    }
    multiplies_commit();
  }

  static KW_DEVICE void mask(Logits<V>& logits, uint64_t valid) {
    if (V::MASK == Mask::none || __builtin_expect(valid == ~0ull >> (64 - V::TILE_KEYS), true)) return;
    valid >>= 2 * (threadIdx.x % 4);
#pragma unroll
    for (int octet = 0; octet < V::TILE_KEYS / 8; octet++) {
      if (!(valid >> 8 * octet & 1)) logits[octet].x = logits[octet].z = -KW_INFINITY;
      if (!(valid >> 8 * octet & 2)) logits[octet].y = logits[octet].w = -KW_INFINITY;
    }
  }

  // The bit of the token whose head this is, in every byte.
  static KW_DEVICE uint32_t owner_bits(int half) {
    return in_register(0x01010101 << min((first_row() + 8 * half + lane_number() / 4) / V::HEADS, 7));
  }

  KW_DEVICE void mask(Logits<V>& logits, const Owners& owners) const {
    const auto owns = [&](int half, int octet, int key) {
      return owners.words[octet / 2] & own_bits[V::HEADS % 16 ? half : 0] & 0xff << 8 * (octet % 2 * 2 + key);
    };
#pragma unroll
    for (int octet = 0; octet < V::TILE_KEYS / 8; octet++) {
      if (!owns(0, octet, 0)) logits[octet].x = -KW_INFINITY;
      if (!owns(0, octet, 1)) logits[octet].y = -KW_INFINITY;
      if (!owns(1, octet, 0)) logits[octet].z = -KW_INFINITY;
      if (!owns(1, octet, 1)) logits[octet].w = -KW_INFINITY;
    }
  }

  KW_DEVICE void write(const Weights<V>& weights) const {
    const uint32_t panel = shared_address(shared.weights[weights_panel<V>(turn.at)]);
#pragma unroll
    for (int octet = 0; octet < V::TILE_KEYS / 8; octet += 2)
      store_matrices(panel + (own_weights ^ 16 * (weights_chunk<V>(turn.at) + octet)),
                     {weights.at[octet][0], weights.at[octet][1], weights.at[octet + 1][0], weights.at[octet + 1][1]});
    if (threadIdx.x % 4 == 0) factors().x = weights.decay[0], factors().y = weights.decay[1];
  }

  static KW_DEVICE void publish() { publish_operand(), __syncwarp(); }

  KW_DEVICE void hand_over_if(bool wanted) {
    barrier_arrive_if(wanted && lane_number() == 0, shared_address(&shared.weighed[turn.at]));
    turn.parity ^= turn.at & wanted, turn.at ^= wanted;
  }

  KW_DEVICE void finish(const Place<V>& at, const Totals& totals) {
    const int half = threadIdx.x % 4;
    const Summary keys = totals.summary(half);
    const auto scale = [&](int which) {
      return totals.scale(which) * (at.is_whole() ? call.output.keys_share(at.head(which), totals.log(which)) : 1);
    };
    if (half == 0) factors().z = scale(0), factors().w = scale(1);
    if (half < 2 && V::MERGE == Merge::cluster) shared.logs[threadIdx.x % 128 / 4][half] = keys.log;
    if (half < 2 && V::RELAYS && !at.is_whole())
      shared.own_summaries[at.piece > 0][threadIdx.x % 128 / 4].of[half] = keys;
    publish(), hand_over_if(true);
    if (half >= V::HALVES || !at.has(at.head(half))) return;
    if (at.is_whole())
      call.output.write_summary(at.row(at.head(half)), keys);
    else if (V::MERGE != Merge::cluster && !V::RELAYS)
      call.partials.write_summary(at, at.head(half), keys);
  }

  Shared<V>& shared;
  const Call<V>& call;
  Turn<V::RING> ring;
  Turn<2> turn;
  const uint32_t own_weights = in_register(swizzled_offset(first_row() + lane_number() % 16, lane_number() / 16));
  const uint32_t own_bits[2] = {V::UNITED > 1 ? owner_bits(0) : 0, V::UNITED > 1 && V::HEADS % 16 ? owner_bits(1) : 0};
  uint4 held[4 * V::HELD_PANELS];
  Logits<V> dots = {};
};

template <typename V>
KW_DEVICE void score(Shared<V>& shared, const Call<V>& call) {
  Scorer<V> scorer(shared, call);
#pragma unroll 1
  for (Items<V> items(call); items.has_more();) scorer.score_next(items);
}

}  // namespace wgmma
