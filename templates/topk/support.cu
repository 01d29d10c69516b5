// What the tuner needs beside top-k itself: a reference, a check, and inputs.
#include "common/check.cuh"
#include "scores.cuh"

using Scores = ${c.scores};
using Bits = Scores::Bits;
constexpr int K = ${s.k};
constexpr bool HAS_LENGTHS = ${s.lengths};

#include "reference.cuh"

extern "C" __global__ void topk_reference(const Bits* scores, int64_t scores_row, int cols, const int* lengths,
                                          Bits* values, int* indices) {
  const int64_t number = blockIdx.x;
  const Bits* row = scores + number * scores_row;
  const auto put = [&](int slot, int position) {
    indices[number * K + slot] = position;
    values[number * K + slot] = position < 0 ? Scores::MINUS_INFINITY : row[position];
  };
  const int length = HAS_LENGTHS ? min(max(lengths[number], 0), cols) : cols;
  choose_plainly([&](int position) { return Scores::at(row[position], 0); }, length, put);
}

// In any order, each value has the bits of the score that its index names, and padding is where the reference's is.
extern "C" __global__ void check_values(const Bits* scores, int64_t scores_row, int cols, const Bits* values,
                                        const int* indices, const int* expected_indices, Faults* faults) {
  const int64_t number = blockIdx.x;
  for (int64_t at = number * K + threadIdx.x; at < (number + 1) * K; at += blockDim.x) {
    const bool is_real = indices[at] >= 0 && indices[at] < cols;
    const Bits wanted = is_real ? scores[number * scores_row + indices[at]] : Scores::MINUS_INFINITY;
    if (values[at] != wanted || is_real != (expected_indices[at] >= 0)) report(faults, at);
  }
}

// The script lists the profiles and then the hostile cases in this order.
enum Kind { NORMAL, RAGGED, CLUSTERED, EQUAL, TWO_VALUES, TIES, SPECIAL, MASKED, ASCENDING, NESTED, ANY_BITS, LENGTHS };

KW_DEVICE Bits make_score(int kind, Bits normal_bits, int64_t number, int position, int cols) {
  const uint32_t luck = scramble(number << 20 | position);
  const float normal = Scores::at(normal_bits, 0), uniform = luck * 0x1p-32f;
  const Bits sign = 1u << (8 * sizeof(Bits) - 1), lowest = Scores::MINUS_INFINITY;
  const Bits special[] = {0, sign, lowest, (Bits)(lowest ^ sign), (Bits)(lowest + 1), (Bits)~sign, 1, (Bits)(sign + 1)};
  switch (kind) {
    case CLUSTERED:
      return Scores::from(1 + 0.001f * uniform);
    case EQUAL:
      return Scores::from(0.5f);
    case TWO_VALUES:
      return Scores::from(luck % cols < K / 2 ? 3 : -2);
    case TIES:
      return Scores::from(luck % cols < K / 2 ? 2 + fabsf(normal) : rintf(fminf(normal, 1)));
    case SPECIAL:  // the cut falls among zeros, among NaNs, or among ordinary scores
      return luck % cols < K / 2 || number % 3 == 1 ? special[luck >> 29]
             : number % 3 == 0                      ? special[luck >> 31]
                                                    : normal_bits;
    case MASKED:
      return luck % cols < (number % 2 ? 2 * K : K / 2) ? normal_bits : lowest;
    case ASCENDING:
      return Scores::from((number % 2 ? -position : position) * 0x1p-6f);
    case NESTED:  // a crowd within a crowd, which takes the most rounds
      return luck % cols < K / 2 + 8 ? Scores::from(normal * exp2f(-(float)(luck >> 28) * (luck >> 29))) : luck >> 30;
    case ANY_BITS:
      return luck;
    default:
      return normal_bits;
  }
}

extern "C" __global__ void make_scores(Bits* scores, int64_t scores_row, int cols, int* lengths, int kind) {
  const int64_t number = blockIdx.x;
  Bits* row = scores + number * scores_row;
  const int length = !HAS_LENGTHS     ? cols
                     : kind == RAGGED ? ragged_length(number, cols)
                     : kind == LENGTHS || (kind > EQUAL && number % 4 == 3) ? hostile_length(number + kind, cols)
                                                                            : cols;
  for (int position = threadIdx.x; position < cols; position += blockDim.x)  // what lies past the end would win
    row[position] = position < length ? make_score(kind, row[position], number, position, cols) : (Bits)~0u;
  if (HAS_LENGTHS && threadIdx.x == 0) lengths[number] = length;
}
