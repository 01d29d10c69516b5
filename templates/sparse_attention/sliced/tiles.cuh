// How shared memory is laid out, and who takes what. scripts/kernels/common/attention_sliced.lua adds up the same
// sizes.
#pragma once
#include "../slots.cuh"
#include "common/copy.cuh"
#include "common/launch.cuh"
#include "common/named_barrier.cuh"

namespace sliced {

constexpr int SLICES = 4, TEAM_THREADS = 32 * SLICES;
constexpr int SLICE_PANELS = LATENT / 64 / SLICES;  // a panel is 64 columns
constexpr int FRAGMENTS = 4 * SLICE_PANELS;         // of 16 columns, in a slice
constexpr int TILE_KEYS = 16;
constexpr uint32_t ALL_VALID = (1 << TILE_KEYS) - 1;

enum NamedBarrier { ALL_TEAMS = 1, FIRST_TEAM };

// A thread's place in its block.
template <typename V>
struct Seat {
  const uint32_t warp = uniform(warp_number()), slice = warp % SLICES;
  const bool is_producer = V::HAS_PRODUCERS && warp >= SLICES * V::TEAMS;
  const uint32_t team = V::TEAMS == 1 ? 0 : is_producer ? slice / 2 : warp / SLICES;
  // The lane's key of every eight. With the bits of g reversed, lanes that read together meet different banks.
  const uint32_t key = in_register(__brev(lane_number() / 4) >> 29), quarter = in_register(lane_number() % 4);

  // Odd warps take the second 8 heads first, so that each keeps the totals of only its first 8.
  KW_DEVICE int half(int own) const { return (own ^ slice) % V::HALVES; }
};

// That share out the copies of a tile's keys.
template <typename V>
constexpr int ASKING_WARPS = V::HAS_PRODUCERS ? 4 / V::TEAMS : SLICES;

// What a team knows of one head. Both totals are relative to 2^top, and `divisor` is that of the rounded weights.
struct alignas(16) HeadTotals {
  float top, whole, divisor, largest;
};

// Each slice's part of a tile's dot products, in fragment order.
template <typename V>
using PostedDots = float4[V::HALVES][SLICES][32];

template <typename V>
struct Team {
  union {
    uint4 packed[V::STAGES][TILE_KEYS][V::STAGED_VECTORS];
    float4 traded[V::HALVES][FRAGMENTS / 2]
                 [TEAM_THREADS];  // after the last tile: the sums that the other team finishes
  };
  HeadTotals totals[8 * V::HALVES];
};

template <typename V>
struct Shared {
  static_assert(V::IS_PACKED && V::TILE_KEYS == TILE_KEYS && V::TEAMS <= 2);
  static_assert(V::MERGE != Merge::cluster || (V::SPLITS == 2 && !V::HAS_MAX_LOGITS));

  PostedDots<V> dots[V::TEAMS][2];  // a fast warp may post the next tile's while a slow one reads
  Team<V> teams[V::TEAMS];
  uint4 queries[8 * V::HALVES][V::KEY_VECTORS + 1];
  uint4 inbox[V::INBOX_VECTORS][V::TEAMS * TEAM_THREADS / 2];
  const uint8_t* tokens[32 * V::SLOT_WORDS];
  uint64_t arrived[V::TEAMS][V::STAGES], inbox_full;  // barriers
  Slots<V> named;
};

template <typename V>
KW_DEVICE uint32_t valid_bits(const Slots<V>& named, uint32_t tile) {
  return reinterpret_cast<const uint16_t*>(named.valid)[tile];
}

// Those of a team's tiles that have a valid key, in order.
template <typename V>
class TileList {
 public:
  KW_DEVICE TileList(const Slots<V>& named, uint32_t team) : team(team) {
    static_assert(V::TILES <= 64);
    const auto live = [&](int turn) {
      const int tile = turn * V::TEAMS + team;
      return __brev(__ballot_sync(ALL_LANES, tile < V::TILES && valid_bits(named, tile)));
    };
    early = live(lane_number());
    late = IS_LONG ? live(32 + lane_number()) : 0;
  }

  KW_DEVICE bool any() const { return early | late; }
  KW_DEVICE uint32_t take() { return (IS_LONG && !early ? 32 + take_from(late) : take_from(early)) * V::TEAMS + team; }

 private:
  static constexpr bool IS_LONG = V::TILES > 32 * V::TEAMS;

  static KW_DEVICE uint32_t take_from(uint32_t& turns) {
    const uint32_t turn = __clz(turns);
    turns ^= 0x80000000 >> turn;
    return turn;
  }

  const uint32_t team;
  uint32_t early, late;  // a bit for each turn, from the top down
};

// Touches no global memory, so it can run while the previous kernel ends. A block barrier must follow.
template <typename V>
KW_DEVICE void prepare_shared(Shared<V>& shared) {
  static_assert(sizeof shared <= V::SMEM_BYTES, "the script must reserve all of Shared");
  if (threadIdx.x < V::TEAMS * V::STAGES)
    barrier_init(shared_address(shared.arrived) + 8 * threadIdx.x, ASKING_WARPS<V>);
  if (V::MERGE == Merge::cluster && threadIdx.x == 0) {
    barrier_init(shared_address(&shared.inbox_full), 1);
    barrier_expect(shared_address(&shared.inbox_full), sizeof shared.inbox);
  }
  barrier_publish();
  if (V::MERGE == Merge::cluster) cluster_arrive();
}

}  // namespace sliced
