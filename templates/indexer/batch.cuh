// What the indexer works on: rows of queries, and the keys that each row may choose from.
#pragma once
#include "common/memory.cuh"

constexpr int KEY_BYTES = 128;

// Consecutive keys and their scales. Only the first `count` may be read.
struct KeyRun {
  const uint8_t* codes;
  const float* scales;
  int count;
};

// A row's keys. Their *source* is its row of the page table or, when they are not paged, the index of the first.
struct Extent {
  int source, length;
};

// PAGE_SIZE is 0 for keys in one array. Without HAS_SOURCES, a row's source is its own number. FIXED_K is 0 if k is an
// argument.
template <int HEADS_, int PAGE_SIZE_, bool HAS_SOURCES_, int FIXED_K, bool POSITIONS_, bool KEEP_SCORES_,
          bool KEEP_VALUES_>
struct BatchOf {
  static constexpr int HEADS = HEADS_, PAGE_SIZE = PAGE_SIZE_;
  static constexpr bool HAS_SOURCES = HAS_SOURCES_, PAGED = PAGE_SIZE > 0, POSITIONS = POSITIONS_;
  static constexpr bool KEEP_SCORES = KEEP_SCORES_, KEEP_VALUES = KEEP_VALUES_;

  const uint8_t* q;
  const float* weights;
  const int* lengths;  // unpaged: where each row ends
  const int* sources;
  const uint8_t* keys;  // paged: a page holds its keys, and then a scale for each
  int64_t page_bytes;
  const float* scales;  // unpaged only
  const int* table;
  int64_t table_row;
  int stored;  // pages or, unpaged, keys
  int table_rows, rows;
  int most_length;
  int given_k;

  KW_DEVICE int k() const { return FIXED_K ? FIXED_K : given_k; }

  KW_DEVICE bool exists(int source) const { return !PAGED || (uint32_t)source < table_rows; }

  // Neither load waits for the other.
  template <bool COHERENT = false>
  KW_DEVICE Extent extent(int row) const {
    const int source = HAS_SOURCES ? load_word<COHERENT>(sources + row) : row;
    const int end = max(load_word<COHERENT>(lengths + row), 0);
    if constexpr (PAGED) return {source, exists(source) ? min(end, most_length) : 0};
    const int start = min(max(source, 0), stored);
    return {start, min(max(min(end, stored) - start, 0), most_length)};
  }

  // For the eight rows that share a sector with this one.
  KW_DEVICE void prefetch_extent(int row) const {
    prefetch_to_l1(lengths + row);
    if (HAS_SOURCES) prefetch_to_l1(sources + row);
  }

  // Lines of the table are numbered down its columns, since rows are used from their starts.
  KW_DEVICE void prefetch_table(uint32_t line) const {
    if (!PAGED || table_rows == 0) return;
    const uint32_t position = line / table_rows * 32 * PAGE_SIZE;
    if (position < most_length) prefetch_to_l2(entry(line % table_rows, position));
  }

  // A row that is no longer than k gives all its positions, whatever they score.
  KW_DEVICE bool needs_scores(int length) const { return KEEP_SCORES || KEEP_VALUES || length > k(); }

  // Where a position's page is named. The position is below `most_length`, and the source exists.
  KW_DEVICE const int* entry(int source, uint32_t position) const {
    return table + source * table_row + position / (PAGED ? PAGE_SIZE : 1);
  }

  KW_DEVICE bool holds(int page) const { return !PAGED || (uint32_t)page < stored; }

  // Up to `count` keys from `position` on, which lie in one page.
  KW_DEVICE KeyRun run(int source, int page, uint32_t position, int count) const {
    if constexpr (PAGED) {
      const uint8_t* first = keys + (uint32_t)page * page_bytes;
      const uint32_t slot = position % PAGE_SIZE;
      const float* page_scales = reinterpret_cast<const float*>(first + PAGE_SIZE * KEY_BYTES);
      return {first + slot * KEY_BYTES, page_scales + slot, holds(page) ? count : 0};
    }
    const int64_t first = (int64_t)source + position;
    return {keys + first * KEY_BYTES, scales + first, (int)min((int64_t)count, stored - first)};
  }

  // What the caller is told of a chosen position.
  KW_DEVICE int index(int source, int page, uint32_t position) const {
    if (!holds(page)) return -1;
    if constexpr (PAGED) return POSITIONS ? position : page * PAGE_SIZE + position % PAGE_SIZE;
    return POSITIONS ? position : source + position;
  }
};

// `values` is null unless the batch has KEEP_VALUES.
struct Results {
  int* indices;
  int64_t indices_row;
  float* values;
};

// Kernels take these flat, as scripts/kernels/common/indexer.lua lists them.
#define INDEXER_INPUTS                                                                                          \
  const uint8_t *q, const float *weights, const int *lengths, const int *sources, const uint8_t *keys,          \
      int64_t page_bytes, const float *scales, const int *table, int64_t table_row, int stored, int table_rows, \
      int rows, int most_length, int k
#define INDEXER_BATCH                                                                                        \
  (Batch{q, weights, lengths, sources, keys, page_bytes, scales, table, table_row, stored, table_rows, rows, \
         most_length, k})
#define INDEXER_OUTPUTS int *indices, int64_t indices_row, float *values
#define INDEXER_RESULTS (Results{indices, indices_row, values})
