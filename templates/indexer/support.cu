// What the tuner needs beside the indexer itself: a reference, and inputs.
//
// The inputs are small whole numbers, but for the scales. Every sum is then exact in any order, a score is rounded only
// once, and so the chosen set can be compared exactly, ties and all.
#include "common/fp8.cuh"

constexpr int HEADS = ${s.heads}, K = ${s.k};

#include "../topk/reference.cuh"
#include "shape.cuh"

KW_DEVICE float value_of(uint8_t code) { return Float16::unpack(E4M3::widen(code)).x; }

// A thread for each position.
extern "C" __global__ void score_reference(INDEXER_INPUTS, float* scores) {
  const Batch batch = INDEXER_BATCH;
  const int64_t row = blockIdx.x, position = (int64_t)blockIdx.y * PAGE_SIZE + threadIdx.x;
  const int page = position < batch.length(row) ? batch.pages_of(row)[blockIdx.y] : -1;
  double score = batch.holds(page) ? 0 : -KW_INFINITY;
  if (batch.holds(page)) {
    const uint8_t* from = cache + page * cache_page;
    const double scale = reinterpret_cast<const float*>(from + PAGE_KEY_BYTES)[threadIdx.x];
    float dots[HEADS] = {};
    for (int i = 0; i < KEY_BYTES; i++) {
      const float key = value_of(from[threadIdx.x * KEY_BYTES + i]);
#pragma unroll
      for (int head = 0; head < HEADS; head++) dots[head] += key * value_of(q[(row * HEADS + head) * KEY_BYTES + i]);
    }
#pragma unroll
    for (int head = 0; head < HEADS; head++)
      score += weights[row * HEADS + head] * (scale * dots[head] < 0 ? 0 : scale * dots[head]);
  }
  scores[row * width * PAGE_SIZE + position] = score;
}

extern "C" __global__ void select_reference(INDEXER_INPUTS, const float* scores, int* indices) {
  const Batch batch = INDEXER_BATCH;
  const int64_t row = blockIdx.x;
  const auto put = [&](int slot, int position) {
    indices[row * K + slot] = position < 0 ? -1 : batch.slot(batch.pages_of(row)[position / PAGE_SIZE], position);
  };
  choose_plainly([&](int position) { return scores[row * width * PAGE_SIZE + position]; }, batch.length(row), put);
}

// The script lists the profiles and then the hostile cases in this order.
enum Kind { FULL, RAGGED, SHORT, LENGTHS, ZEROS, ONE_PAGE, SIGNS, MISSING };

// From -4 to 4.
KW_DEVICE uint8_t small_code(uint32_t luck) {
  constexpr uint64_t MAGNITUDES = 0x4844404038383800;
  return (uint8_t)(MAGNITUDES >> 8 * (luck % 8)) | (luck & 8) << 4;
}

// In the hostile case of lengths, rows end in odd pages, whose slots hold NaN from the first unused one on.
KW_DEVICE int used_slots(int page) { return page % 2 ? 1 + page / 2 % PAGE_SIZE : PAGE_SIZE; }

extern "C" __global__ void make_cache(uint8_t* cache, int64_t cache_page, int pages, int kind) {
  for (int64_t page = blockIdx.x; page < pages; page += gridDim.x) {
    uint8_t* to = cache + page * cache_page;
    for (int i = threadIdx.x; i < PAGE_KEY_BYTES; i += blockDim.x) {
      const uint32_t slot_luck = scramble(~(page * PAGE_SIZE + i / KEY_BYTES));
      const bool is_nan = kind == LENGTHS && i / KEY_BYTES >= used_slots(page);
      const float scale = (0.5f + (slot_luck >> 8) * 0x1p-24f) * (kind == SIGNS ? (int)(slot_luck % 3) - 1 : 1);
      to[i] = is_nan ? 0x7f : kind == ZEROS && slot_luck % 64 ? 0 : small_code(scramble(page * PAGE_KEY_BYTES + i));
      if (i % KEY_BYTES == 0) reinterpret_cast<float*>(to + PAGE_KEY_BYTES)[i / KEY_BYTES] = is_nan ? 0 / 0.0f : scale;
    }
  }
}

KW_DEVICE int row_length(int kind, int64_t row, int most) {
  if (kind == RAGGED) return ragged_length(row, most);
  if (kind == SHORT) return row == 0 ? most : min(most, ragged_length(row, K));
  return kind == LENGTHS ? hostile_length(row, most) : most;
}

extern "C" __global__ void make_rows(uint8_t* q, float* weights, int* lengths, int* table, int64_t table_row, int pages,
                                     int rows, int width, int rotation, int kind) {
  const int64_t row = blockIdx.x, serial = (int64_t)rotation * rows + row;
  for (int i = threadIdx.x; i < HEADS * KEY_BYTES; i += blockDim.x)
    q[row * HEADS * KEY_BYTES + i] = small_code(scramble(~(serial * HEADS * KEY_BYTES + i)));
  if (threadIdx.x < HEADS) weights[row * HEADS + threadIdx.x] = rintf(16 * weights[row * HEADS + threadIdx.x]) / 16;

  const int length = row_length(kind, row, width * PAGE_SIZE);
  const int garbage[] = {-1, pages, 0x7fffffff, (int)0x80000000};
  for (int entry = threadIdx.x; entry < width; entry += blockDim.x) {
    const int used = length - entry * PAGE_SIZE;
    int page = shuffle(serial * width + (kind == ONE_PAGE ? 0 : entry), pages, 1);
    if (kind == LENGTHS) page = used > 0 && used < PAGE_SIZE && 2 * used <= pages ? 2 * used - 1 : page & ~1;
    if (used <= 0 || (kind == MISSING && scramble(serial + entry) % 8 < 1 + 2 * (row % 4)))
      page = kind > SHORT ? garbage[entry % 4] : -1;
    table[row * table_row + entry] = page;
  }
  if (threadIdx.x == 0) lengths[row] = length;
}
