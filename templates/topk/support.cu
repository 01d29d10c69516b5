// What the tuner needs beside top-k itself: a reference, a check, and inputs.
#include "common/check.cuh"
#include "scores.cuh"

using Scores = ${c.scores};
using Bits = Scores::Bits;
constexpr int K = ${c.most_k};
constexpr bool HAS_LENGTHS = ${s.lengths}, HAS_STARTS = ${c.starts}, HAS_VALUES = ${c.values};

#include "reference.cuh"

KW_DEVICE int clamped(int value, int most) { return min(max(value, 0), most); }
KW_DEVICE int start_of(const int* starts, int cols) { return HAS_STARTS ? clamped(starts[blockIdx.x], cols) : 0; }

extern "C" __global__ void topk_reference(const Bits* scores, int64_t scores_row, int cols, const int* lengths,
                                          const int* starts, int k, Bits* values, int* indices) {
  const int64_t number = blockIdx.x;
  const int start = start_of(starts, cols);
  const Bits* row = scores + number * scores_row + start;
  const auto put = [&](int slot, int position) {
    indices[number * k + slot] = position;
    if (HAS_VALUES) values[number * k + slot] = position < 0 ? Scores::MINUS_INFINITY : row[position];
  };
  const int length = clamped(HAS_LENGTHS ? lengths[number] : cols, cols - start);
  choose_plainly([&](int position) { return Scores::at(row[position], 0); }, length, put, k);
}

// In any order, each value has the bits of the score that its index names, and padding is where the reference's is.
extern "C" __global__ void check_values(const Bits* scores, int64_t scores_row, int cols, const int*, const int* starts,
                                        int k, const Bits* values, const int* indices, const int* expected_indices,
                                        Faults* faults) {
  const int64_t number = blockIdx.x;
  const int start = start_of(starts, cols);
  for (int64_t at = number * k + threadIdx.x; at < (number + 1) * k; at += blockDim.x) {
    const bool is_real = indices[at] >= 0 && indices[at] < cols - start;
    const Bits wanted = is_real ? scores[number * scores_row + start + indices[at]] : Scores::MINUS_INFINITY;
    if (values[at] != wanted || is_real != (expected_indices[at] >= 0)) report(faults, at);
  }
}

// scripts/kernels/common/topk.lua lists the profiles and then the hostile cases in this order.
enum Kind {
  NORMAL, RAGGED, CLUSTERED, EQUAL, OUTLIERS,
  TWO_VALUES, TIES, SPECIAL, MASKED, ASCENDING, NESTED, ANY_BITS, LENGTHS
};

KW_DEVICE Bits make_score(int kind, Bits normal_bits, int64_t number, int position, int cols, int k) {
  const uint32_t luck = scramble(number << 20 | position);
  const float normal = Scores::at(normal_bits, 0), uniform = luck * 0x1p-32f;
  const Bits sign = 1u << (8 * sizeof(Bits) - 1), lowest = Scores::MINUS_INFINITY;
  const Bits special[] = {0, sign, lowest, (Bits)(lowest ^ sign), (Bits)(lowest + 1), (Bits)~sign, 1, (Bits)(sign + 1)};
  switch (kind) {
    case CLUSTERED:
      return Scores::from(1 + 0.001f * uniform);
    case EQUAL:
      return Scores::from(0.5f);
    case OUTLIERS:
      return Scores::from(luck % 256 == 0 ? 1e4f * normal : 1 + 0.001f * uniform);
    case TWO_VALUES:
      return Scores::from(luck % cols < k / 2 ? 3 : -2);
    case TIES:
      return Scores::from(luck % cols < k / 2 ? 2 + fabsf(normal) : rintf(fminf(normal, 1)));
    case SPECIAL:  // the cut falls among zeros, among NaNs, or among ordinary scores
      return luck % cols < k / 2 || number % 3 == 1 ? special[luck >> 29]
             : number % 3 == 0                      ? special[luck >> 31]
                                                    : normal_bits;
    case MASKED:
      return luck % cols < (number % 2 ? 2 * k : k / 2) ? normal_bits : lowest;
    case ASCENDING:
      return Scores::from((number % 2 ? -position : position) * 0x1p-6f);
    case NESTED:  // a crowd within a crowd, which takes the most rounds
      return luck % cols < k / 2 + 8 ? Scores::from(normal * exp2f(-(float)(luck >> 28) * (luck >> 29))) : luck >> 30;
    case ANY_BITS:
      return luck;
    default:
      return normal_bits;
  }
}

// At every alignment. Whoever reads a hostile one clamps it.
KW_DEVICE int make_start(int kind, int64_t number, int cols) {
  const int edges[] = {-2, cols - 1, 0, cols + 5, cols};
  return kind == LENGTHS && number % 3 == 2 ? edges[number % 5] : scramble(number) % (cols / 8 + 1);
}

extern "C" __global__ void make_scores(Bits* scores, int64_t scores_row, int cols, int* lengths, int* starts, int k,
                                       int kind) {
  const int64_t number = blockIdx.x;
  Bits* row = scores + number * scores_row;
  const int start = HAS_STARTS ? make_start(kind, number, cols) : 0, first = clamped(start, cols);
  const bool has_hostile_length = kind == LENGTHS || (kind > OUTLIERS && number % 4 == 3);
  const int length = !HAS_LENGTHS         ? cols
                     : kind == RAGGED     ? ragged_length(number, cols)
                     : has_hostile_length ? hostile_length(number + kind, cols, k)
                                          : cols;
  for (int column = threadIdx.x; column < cols; column += blockDim.x) {
    // What lies outside a hostile row would win. A profile fills every column, as the user's own lengths may follow.
    const bool is_poison = kind > OUTLIERS && (column < first || column - first >= length);
    row[column] = is_poison ? (Bits)~0u : make_score(kind, row[column], number, column, cols, k);
  }
  if (HAS_LENGTHS && threadIdx.x == 0) lengths[number] = length;
  if (HAS_STARTS && threadIdx.x == 0) starts[number] = start;
}
