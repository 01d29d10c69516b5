// What the indexer works on. The template defines HEADS and K first.
#pragma once
#include "common/prelude.cuh"

// A page holds its keys, and then a float32 scale for each.
constexpr int PAGE_SIZE = 64, KEY_BYTES = 128, PAGE_KEY_BYTES = PAGE_SIZE * KEY_BYTES;

struct Batch {
  const uint8_t* q;
  const uint8_t* cache;
  int64_t cache_page;
  uint32_t pages;
  const float* weights;
  const int* lengths;
  const int* table;
  int64_t table_row;
  int rows, width;

  KW_DEVICE int length(int64_t row) const { return min(max(lengths[row], 0), width * PAGE_SIZE); }
  KW_DEVICE const int* pages_of(int64_t row) const { return table + row * table_row; }
  KW_DEVICE bool holds(int page) const { return (uint32_t)page < pages; }
  KW_DEVICE int slot(int page, uint32_t position) const {
    return holds(page) ? page * PAGE_SIZE + position % PAGE_SIZE : -1;
  }
};

// Kernels take these flat, as the script's `inputs` lists them.
#define INDEXER_INPUTS                                                                                  \
  const uint8_t *q, const uint8_t *cache, int64_t cache_page, const float *weights, const int *lengths, \
      const int *table, int64_t table_row, int pages, int rows, int width
#define INDEXER_BATCH (Batch{q, cache, cache_page, (uint32_t)pages, weights, lengths, table, table_row, rows, width})
