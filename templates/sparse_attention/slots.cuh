// From a row of indices to the slots that a split reads, and the keys that it masks. The block's first GATHER_THREADS
// threads do this.
#pragma once
#include "common/copy.cuh"
#include "common/memory.cuh"
#include "place.cuh"

template <typename V>
KW_DEVICE int lowest_tile(uint64_t tiles) {
  static_assert(V::TILES <= 64, "one 64-bit word says which tiles have keys");
  return V::TILES == 1 ? 0 : (V::TILES <= 32 ? __ffs((uint32_t)tiles) : __ffsll(tiles)) - 1;
}

template <typename V>
struct alignas(8) Slots {
  int slots[32 * V::SLOT_WORDS];                             // this split's share of the row, with -1 for a masked key
  uint2 apart[V::HAS_APART_BYTES ? 32 * V::SLOT_WORDS : 1];  // what a format keeps apart, with zeros for a masked key
  uint32_t valid[V::SLOT_WORDS];                             // a bit for each of them

  KW_DEVICE uint64_t valid_bits_of_tile(int tile) const {
    if (V::TILE_KEYS == 64) return (uint64_t)valid[2 * tile + 1] << 32 | valid[2 * tile];
    return V::TILE_KEYS == 32 ? valid[tile] : valid[tile / 2] >> (tile % 2 * 16) & 0xffff;
  }

  // A bit for each tile that has a valid key. A whole warp asks.
  KW_DEVICE uint64_t live_tiles() const {
    uint64_t live = 0;
#pragma unroll
    for (int first = 0; first < V::TILES; first += 32) {
      const int tile = first + lane_number();
      live |= (uint64_t)__ballot_sync(ALL_LANES, tile < V::TILES && valid_bits_of_tile(tile)) << first;
    }
    return live;
  }
};

// COUNT of a thread's entries, from the split's entry `from` + threadIdx.x on, GATHER_THREADS apart.
template <int COUNT>
struct Indices {
  int at[COUNT];
  int length, extra_length;
};

// A thread's way into its split's share of a row, or into a batch of a list.
template <typename V>
class IndexReader {
 public:
  KW_DEVICE IndexReader(const Inputs& inputs, const Place<V>& at)
      : inputs(inputs),
        at(at),
        thread(V::IS_GENERAL || V::IS_PLANNED ? afresh(threadIdx.x) % V::GATHER_THREADS : threadIdx.x),
        first(opaque((V::IS_PLANNED ? at.stretch.slots : inputs.first.indices.of(at.token)) + at.position(thread))),
        extra(V::IS_PLANNED ? first : inputs.extra.indices.of(at.token) + (at.position(thread) - V::EXTRA_START)) {}

  // Only starts the loads, so that the queries' copies can follow without waiting.
  template <int COUNT>
  KW_DEVICE Indices<COUNT> load(int from) const {
    Indices<COUNT> indices;
    const int* start = first + at.position_in(from, 0);
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      const int local = from + i * V::GATHER_THREADS + thread;
      const int* list = at.is_extra(local) ? extra + at.position_in(from, 0) : start;
      indices.at[i] = local < 16 * V::SPLIT_CHUNKS && exists(local)
                          ? load_global(list + at.position_in(i * V::GATHER_THREADS, 0))
                          : -1;
    }
    if (V::IS_PLANNED) return indices;
    indices.length = V::HAS_LENGTHS ? load_global(inputs.first.lengths + at.token.sequence) : V::TOPK;
    indices.extra_length = V::HAS_EXTRA_LENGTHS ? load_global(inputs.extra.lengths + at.token.sequence) : V::EXTRA_TOPK;
    return indices;
  }

  // For those that there are no registers for yet: a thread for each chunk.
  KW_DEVICE void prefetch() const {
    constexpr int EACH = cdiv(V::SPLIT_CHUNKS, V::GATHER_THREADS);
#pragma unroll
    for (int chunk = thread, i = 0; i < EACH; i++, chunk += V::GATHER_THREADS) {
      if (chunk < V::SPLIT_CHUNKS && exists(16 * chunk))
        prefetch_to_l1((at.is_extra(16 * chunk) ? extra : first) + at.position(16 * chunk) - at.position(thread));
    }
  }

  // Puts the slots in shared memory, with their bits if WITH_BITS. Returns whether any of this thread's is valid.
  //
  // It also asks for all their bytes that lie apart, in one group of copies. Were they to come with each tile, the
  // fence before a bulk copy would wait for them.
  template <bool WITH_BITS, int COUNT>
  KW_DEVICE bool stage(Slots<V>& named, const Indices<COUNT>& indices, int from) const {
    bool any = false;
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      const int local = from + i * V::GATHER_THREADS + thread;
      const bool valid = V::MASK == Mask::none || is_valid(indices.at[i], local, indices);
      const bool in_share = local < 32 * V::SLOT_WORDS;
      any |= valid;
      if (in_share) named.slots[local] = valid ? indices.at[i] : -1;
      if (V::HAS_APART_BYTES && in_share) fetch_apart(named.apart + local, local, valid ? indices.at[i] : -1);
      if (WITH_BITS) {
        const uint32_t bits = __ballot_sync(ALL_LANES, valid);
        if (in_share && lane_number() == 0) named.valid[local / 32] = bits;
      }
    }
    if (V::HAS_APART_BYTES) copy_commit();
    return any;
  }

 private:
  KW_DEVICE void fetch_apart(uint2* to, int local, int slot) const {
    using First = typename V::Format;
    using Extra = typename V::ExtraFormat;
    const bool is_extra = at.is_extra(local);
    if ((is_extra ? Extra::APART_BYTES : First::APART_BYTES) == 0) return;
    const uint8_t* from = has_other_format<V>(is_extra)
                              ? inputs.extra.cache.template apart_of<Extra>(max(slot, 0))
                              : cache_in_first_format<V>(inputs, is_extra).template apart_of<First>(max(slot, 0));
    copy_eight_async(shared_address(to), from, slot >= 0);
  }

  KW_DEVICE bool exists(int local) const {
    if (V::IS_PLANNED) return local < at.stretch.entries;
    return at.position(local) < (at.is_extra(local) ? V::EXTRA_START + inputs.extra.width : inputs.first.width);
  }

  template <int COUNT>
  KW_DEVICE bool is_valid(int index, int local, const Indices<COUNT>& indices) const {
    if (V::IS_PLANNED) return index >= 0;
    if (at.is_extra(local))
      return inputs.extra.cache.holds(index) &&
             (!V::HAS_EXTRA_LENGTHS || at.position(local) - V::EXTRA_START < indices.extra_length);
    return inputs.first.cache.holds(index) && (!V::HAS_LENGTHS || at.position(local) < indices.length);
  }

  const Inputs& inputs;
  const Place<V>& at;
  const uint32_t thread;
  const int *const first, *const extra;
};
