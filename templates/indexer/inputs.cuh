// The tuner's inputs, as a part of support.cu. They are written through the batch's own pointers.
#pragma once

// The script lists the profiles and then the hostile cases in this order.
enum Kind { FULL, RAGGED, SHORT, LENGTHS, ZEROS, ONE_PAGE, SIGNS, MISSING, ASCENDING, MIXED };

template <typename T>
KW_DEVICE T* writable(const T* pointer) {
  return const_cast<T*>(pointer);
}

// From -4 to 4.
KW_DEVICE uint8_t small_code(uint32_t luck) {
  constexpr uint64_t MAGNITUDES = 0x4844404038383800;
  return (uint8_t)(MAGNITUDES >> 8 * (luck % 8)) | (luck & 8) << 4;
}

// In the hostile case of lengths, requests end in odd pages, whose slots hold NaN from the first unused one on.
KW_DEVICE int used_slots(int page) { return page % 2 ? 1 + page / 2 % PAGE_SIZE : PAGE_SIZE; }

KW_DEVICE float make_scale(int kind, int64_t slot, uint32_t luck) {
  if (kind == ASCENDING) return 1 + slot * 0x1p-10f;
  return (0.5f + (luck >> 8) * 0x1p-24f) * (kind == SIGNS ? (int)(luck % 3) - 1 : 1);
}

// A thread for each four codes. Ascending scores come from one key under ever larger scales.
extern "C" __global__ void make_keys(INDEXER_INPUTS, int, int kind) {
  constexpr int WORDS = KEY_BYTES / 4;
  const Batch batch = INDEXER_BATCH;
  const int64_t threads = gridDim.x * blockDim.x, words = (int64_t)stored * PAGE_SIZE * WORDS;
  for (int64_t word = blockIdx.x * blockDim.x + threadIdx.x; word < words; word += threads) {
    const int64_t slot = word / WORDS, page = slot / PAGE_SIZE;
    const KeyRun key = batch.run(0, page, slot, 1);
    const uint32_t slot_luck = scramble(~slot), luck = scramble(kind == ASCENDING ? word % WORDS : word);
    const bool is_nan = kind == LENGTHS && slot % PAGE_SIZE >= used_slots(page),
               is_zero = kind == ZEROS && slot_luck % 64;
    uint32_t codes = 0;
    for (int i = 0; i < 32; i += 8) codes |= (is_nan ? 0x7fu : is_zero ? 0u : small_code(luck >> i)) << i;
    reinterpret_cast<uint32_t*>(writable(key.codes))[word % WORDS] = codes;
    if (word % WORDS == 0) *writable(key.scales) = is_nan ? 0 / 0.0f : make_scale(kind, slot, slot_luck);
  }
}

KW_DEVICE int request_length(int kind, int request, int most, int k) {
  if (kind == RAGGED) return ragged_length(request, most);
  if (kind == SHORT) return request == 0 ? most : min(most, ragged_length(request, k));
  return kind == LENGTHS ? hostile_length(request, most, k) : most;
}

// A block for each row of the table.
extern "C" __global__ void make_table(INDEXER_INPUTS, int rotation, int kind) {
  const int64_t request = blockIdx.x, serial = (int64_t)rotation * table_rows + request;
  const int width = most_length / PAGE_SIZE, length = request_length(kind, request, most_length, k);
  const int garbage[] = {-1, stored, 0x7fffffff, (int)0x80000000};
  for (int entry = threadIdx.x; entry < width; entry += blockDim.x) {
    const int used = length - entry * PAGE_SIZE;
    int page = kind == ASCENDING ? entry % stored : shuffle(serial * width + (kind == ONE_PAGE ? 0 : entry), stored, 1);
    if (kind == LENGTHS) page = used > 0 && used < PAGE_SIZE && 2 * used <= stored ? 2 * used - 1 : page & ~1;
    if (used <= 0 || (kind == MISSING && scramble(serial + entry) % 8 < 1 + 2 * (request % 4)))
      page = kind > SHORT ? garbage[entry % 4] : -1;
    writable(table)[request * table_row + entry] = page;
  }
}

struct Ask {
  int request, length;
};

// Requests take equal runs of the rows, at their last positions. In a mixed batch the runs have any length up to 40,
// come in any order and may name no request at all, and a row's length has nothing to do with its neighbours'.
KW_DEVICE Ask make_ask(const Batch& batch, int kind, int64_t row, int requests) {
  if (kind == MIXED) {
    const uint32_t stretch = row / 40, run = row % 40 / (1 + scramble(stretch) % 40 / (1 + stretch % 8 * 4));
    const int request = (int)(scramble((uint64_t)stretch << 32 | run) % (requests + 2)) - 1;
    return {request, row % 5 ? (int)(scramble(~row) % (batch.most_length + 1))
                             : hostile_length(row, batch.most_length, batch.k())};
  }
  const int request = Batch::HAS_SOURCES ? row * requests / batch.rows : row;
  const int later_rows = Batch::HAS_SOURCES ? ((request + 1ll) * batch.rows - 1) / requests - row : 0;
  return {request, request_length(kind, request, batch.most_length, batch.k()) - later_rows};
}

// A block for each row.
extern "C" __global__ void make_rows(INDEXER_INPUTS, int rotation, int kind) {
  const Batch batch = INDEXER_BATCH;
  const int64_t row = blockIdx.x, serial = (int64_t)rotation * rows + row;
  for (int i = threadIdx.x; i < HEADS * KEY_BYTES; i += blockDim.x)
    writable(q)[row * HEADS * KEY_BYTES + i] = small_code(scramble(~(serial * HEADS * KEY_BYTES + i)));
  if (threadIdx.x < HEADS)
    writable(weights)[row * HEADS + threadIdx.x] = rintf(16 * weights[row * HEADS + threadIdx.x]) / 16;
  if (threadIdx.x > 0) return;

  // Unpaged keys hold as many whole requests as fit, and those start at no round number.
  const int requests = max(Batch::PAGED ? table_rows : min(stored / max(most_length, 1), rows), 1);
  const Ask ask = make_ask(batch, kind, row, requests);
  const int start = ask.request * (stored / requests) - ask.request % 4;
  if (Batch::HAS_SOURCES) writable(sources)[row] = Batch::PAGED ? ask.request : start;
  writable(lengths)[row] = min((int64_t)ask.length + (Batch::PAGED ? 0 : start), (int64_t)0x7fffffff);
}
