// One token's row, shared by a team of LANES threads. In each step the team takes 8 * LANES neighbouring columns.
#pragma once
#include "common/reduce.cuh"
#include "rules.cuh"

template <typename T, int COLUMNS, int LANES>
struct Row {
  static constexpr int STEPS = cdiv(COLUMNS, 8 * LANES);
  static constexpr bool WHOLE = COLUMNS % 8 == 0;
  static constexpr bool HELD = STEPS <= 12;  // in registers; a longer row is read again for each pass
  static constexpr int UNROLL = HELD ? STEPS : 4;

  const T* own;
  uint64_t policy;
  Octet<T> held[HELD ? STEPS : 1];

  static KW_DEVICE const T* own_part(const T* rows, int64_t row) { return rows + row * COLUMNS + column(0); }

  KW_DEVICE Row(const T* rows, int64_t row, uint64_t policy) : Row(own_part(rows, row), policy) {}

  KW_DEVICE Row(const T* own, uint64_t policy) : own(own), policy(policy) {
    if constexpr (HELD) {
#pragma unroll
      for (int step = 0; step < STEPS; step++) held[step] = read(step);
    }
  }

  static KW_DEVICE int column(int step) { return 8 * (step * LANES + threadIdx.x % LANES); }
  static KW_DEVICE int room(int step) { return COLUMNS - column(step); }

  KW_DEVICE Octet<T> read(int step) const {
    return Octet<T>::template load<WHOLE>(own + 8 * LANES * step, room(step), policy);
  }

  // Zeros past the row's end.
  KW_DEVICE Octet<T> operator[](int step) const {
    if constexpr (HELD)
      return held[step];
    else
      return read(step);
  }

  template <typename Visit>
  KW_DEVICE void each_step(Visit visit) const {
#pragma unroll UNROLL
    for (int step = 0; step < STEPS; step++) visit(step, (*this)[step]);
  }

  // The largest magnitude, or NaN. Magnitudes are in the order of their bits, with NaN last.
  template <int THREADS>
  KW_DEVICE float top() const {
    uint32_t most = 0;
    each_step([&](int, const Octet<T>& x) {
#pragma unroll
      for (uint32_t word : x.words)
        most = sizeof(T) == 4 ? max(most, word & 0x7fffffff) : __vmaxu2(most, word & 0x7fff7fff);
    });
    if constexpr (sizeof(T) == 4)
      return __uint_as_float(team_max<LANES, THREADS>(most));
    else
      return T::unpack(team_max<LANES, THREADS>(max(most >> 16, most & 0xffff))).x;
  }
};

// The row of this thread's team. A team past the last row reads that one, so as to take part in the block's barriers.
template <int LANES, int THREADS>
struct TeamRow {
  int64_t index;
  bool is_real;

  KW_DEVICE TeamRow(uint32_t block, int rows) {
    const int64_t own = (int64_t)block * (THREADS / LANES) + threadIdx.x / LANES;
    is_real = own < rows;
    index = is_real ? own : rows - 1;
  }
};

// What a block does in a launch that takes both tokens and weights. Some tokens go first, so that their long chain of
// waits is not the launch's tail, and the rest go last, so that they do not push the weights out of L2.
struct Job {
  bool is_weights;
  uint32_t block;  // among those of its kind

  KW_DEVICE Job(uint32_t leading_blocks, uint32_t weight_blocks)
      : is_weights(blockIdx.x - leading_blocks < weight_blocks),
        block(blockIdx.x - (is_weights                    ? leading_blocks
                            : blockIdx.x < leading_blocks ? 0
                                                          : weight_blocks)) {}
};
