// The planned schedules divide the work by valid keys, in three kernels:
//
//   plan.cuh   a block writes a list: the valid slots of one token, or of V::UNITED neighbours, in whole tiles
//   run.cuh    the lists are laid end to end, and each of V::RUNS runs of equal length goes to a block of the family,
//              or to one for each group of heads. A list that lies in one run goes straight to the output
//   cuts.cuh   any other list is cut into pieces, whose results are merged. A variant that RELAYS needs no kernel for
//              this: see wgmma/relay.cuh
//
// United tokens that share too little are faster one by one, in a family for few heads. Where the variant MAY_PART
// them, their list is left with no tiles, and one more kernel takes them under the fixed schedule.
//
// The division follows from the lists' sizes alone, so the same call gives the same bits.
#pragma once
#include "common/prelude.cuh"

// A list that was not parted has at least one tile. The first cache's slots fill some, and the second's the rest. Both
// are padded with -1.
struct ListSize {
  uint32_t bits;

  static KW_DEVICE ListSize of(uint32_t first_tiles, uint32_t tiles) { return {first_tiles << 16 | tiles}; }
  KW_DEVICE int tiles() const { return bits & 0xffff; }
  KW_DEVICE int first_tiles() const { return bits >> 16; }
};

// The list that begins in a run and goes on past its end. `pieces` is 0 if there is none.
struct alignas(8) Cut {
  int list, pieces;
};

struct Lists {
  int* slots;       // V::LIST_TILES tiles for each list
  uint8_t* owners;  // for each of those, a bit for each of the united tokens that attends to it
  ListSize* sizes;
  Cut* cuts;    // for each run
  int* handed;  // in their place if V::RELAYS, for each block: how many of its warps have written their piece
};

// A run has room for two partial results: of a list that it continues, and of one that it begins.
KW_DEVICE int piece_number(int run, bool begins_list) { return 2 * run + begins_list; }
