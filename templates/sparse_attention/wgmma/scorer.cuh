// Multiplies each tile of keys by the queries, and hands the softmax's weights to the accumulators.
#pragma once

class Scorer {
 public:
  KW_DEVICE Scorer(Shared& shared, const Call& call) : shared(shared), call(call) {}

  KW_DEVICE void score(const Place& at) {
    Softmax<true> softmax(call.sink, at);
    take_queries();
#pragma unroll 1
    for (bool is_first = true;; is_first = false) {
      ring.wait_until_full(shared.filled);
      const Label label = shared.labels[ring.at];
      start_multiplies();
      // Handed over only now, the last tile's weights keep the tensor cores busy during this tile's softmax.
      if (STAGGERED && !is_first) hand_over();
      multiplies_wait<0>();
      pin(logits);
      ring.advance();

      scale_and_mask(label.valid);
      const Weights weights = softmax.take(logits);
      turn.wait_until_free(shared.used);
      write(weights);
      if (label.is_last) break;
      if (!STAGGERED) publish_operand(), hand_over();
    }
    finish(at, softmax.totals());
  }

 private:
  static KW_DEVICE int first_row() { return warp_number() % 4 * 16; }
  KW_DEVICE float4& factors() const { return shared.factors[turn.at][threadIdx.x % 128 / 4]; }

  KW_DEVICE void take_queries() {
    uint32_t stages[QUERY_TILES];
#pragma unroll
    for (int part = 0; part < QUERY_TILES; part++, ring.advance())
      ring.wait_until_full(shared.filled), stages[part] = ring.at;
    const uint4* rows =
        shared.tiles[first_row() < TILE_KEYS ? stages[0] : stages[QUERY_TILES - 1]][0] + 8 * (first_row() % TILE_KEYS);
#pragma unroll
    for (int i = 0; i < 4 * (PANELS - HELD_PANELS); i++)
      shared.queries[i / 4][8 * first_row() + i % 4 * 32 + lane_number()] =
          rows[(HELD_PANELS + i / 4) * PANEL_VECTORS + i % 4 * 32 + lane_number()];
#pragma unroll
    for (int i = 0; i < 4 * HELD_PANELS; i++)
      held[i] = load_matrices(shared_address(rows + i / 4 * PANEL_VECTORS) +
                              swizzled_offset(lane_number() % 16, i % 4 * 2 + lane_number() / 16));
    publish_operand();
    sync_team<2, 128>();
#pragma unroll
    for (uint32_t stage : stages) release<ACCUMULATOR_WARPS / 4>(shared, stage);
  }

  KW_DEVICE void start_multiplies() {
    const uint64_t keys = describe_operand(shared_address(shared.tiles[ring.at]));
    const uint64_t queries = describe_operand(shared_address(shared.queries));
    publish_operand();  // the keys, for the producers, who do not wait for their copies; and any weights
    multiplies_begin();
    multiply<Element, false>(logits, held[0], keys);
#pragma unroll
    for (int i = 1; i < 4 * PANELS; i++) {
      const int panel = i / 4, step = 2 * (i % 4);
      if (panel < HELD_PANELS)
        multiply<Element, true>(logits, held[i], keys + panel * PANEL_VECTORS + step);
      else
        multiply<Element, true>(logits, queries + (panel - HELD_PANELS) * 8 * GROUP_HEADS + step,
                                keys + panel * PANEL_VECTORS + step);
    }
    multiplies_commit();
  }

  KW_DEVICE void scale_and_mask(uint64_t valid) {
    const float scale = call.scale();
#pragma unroll
    for (float4& four : logits) four = {four.x * scale, four.y * scale, four.z * scale, four.w * scale};
    if (MASK == Mask::none || valid == ~0ull >> (64 - TILE_KEYS)) return;
    valid >>= 2 * (threadIdx.x % 4);
#pragma unroll
    for (int octet = 0; octet < TILE_KEYS / 8; octet++) {
      if (!(valid >> 8 * octet & 1)) logits[octet].x = logits[octet].z = -KW_INFINITY;
      if (!(valid >> 8 * octet & 2)) logits[octet].y = logits[octet].w = -KW_INFINITY;
    }
  }

  KW_DEVICE void write(const Weights& weights) const {
    uint8_t* panel = reinterpret_cast<uint8_t*>(shared.weights[weights_panel(turn.at)]) + 4 * (threadIdx.x % 4);
#pragma unroll
    for (int octet = 0; octet < TILE_KEYS / 8; octet++) {
      uint8_t* to = panel + swizzled_offset(first_row() + lane_number() / 4, weights_chunk(turn.at) + octet);
      *reinterpret_cast<uint32_t*>(to) = weights.at[octet][0];
      *reinterpret_cast<uint32_t*>(to + 8 * 128) = weights.at[octet][1];
    }
    if (threadIdx.x % 4 == 0) factors().x = weights.decay[0], factors().y = HALVES > 1 ? weights.decay[1] : 1;
  }

  KW_DEVICE void hand_over() {
    __syncwarp();
    if (lane_number() == 0) barrier_arrive(shared_address(&shared.weighed[turn.at]));
    turn.advance();
  }

  KW_DEVICE void finish(const Place& at, const Totals& totals) {
    const int half = threadIdx.x % 4;
    if (half == 0) factors().z = totals.scale(0), factors().w = totals.scale(1);
    publish_operand(), hand_over();
    if (half >= HALVES || !at.has(at.head(half))) return;
    const float log = half ? totals.log(1) : totals.log(0);
    MERGE == Merge::none ? call.output.write_log(at.row(at.head(half)), log)
                         : call.partials.write_log(at, at.head(half), log);
  }

  Shared& shared;
  const Call& call;
  Turn<RING> ring;
  Turn<2> turn;
  uint4 held[4 * HELD_PANELS];
  float4 logits[TILE_KEYS / 8] = {};
};

KW_DEVICE void score(Shared& shared, const Call& call) {
  Scorer scorer(shared, call);
  for_each_item(call, [&](const Place& at) { scorer.score(at); });
}
