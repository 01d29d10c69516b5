// Turns the first 64 values of each head, and copies the rest. A thread makes eight neighbouring values of one head, in
// float32, and rounds once.
#include "common/floats.cuh"
#include "common/launch.cuh"

using Value = ${s.dtype};
using Angle = ${s.angle_type};
constexpr int PIECES = ${s.width} / 8, TURNED_PIECES = 8, THREADS = ${v.threads};
constexpr bool IS_INTERLEAVED = ${s.interleaved};

template <typename T>
struct alignas(16) Piece {
  T values[8];
};

template <typename T>
KW_DEVICE Piece<T> load_piece(const T* row, int piece) {
  return reinterpret_cast<const Piece<T>*>(row)[piece];
}

KW_DEVICE Value turn(float own, float other, float cos, float sin, bool is_second) {
  return Value(fmaf(own, cos, other * (is_second ? sin : -sin)));
}

// Two pieces share eight angles.
KW_DEVICE Piece<Value> turn_interleaved(const Value* head, const Angle* cos_row, const Angle* sin_row, int piece) {
  const Piece<Value> own = load_piece(head, piece);
  const Piece<Angle> cos = load_piece(cos_row, piece / 2), sin = load_piece(sin_row, piece / 2);
  Piece<Value> turned;
#pragma unroll
  for (int i = 0; i < 8; i++) {
    const float c = piece % 2 ? (float)cos.values[4 + i / 2] : (float)cos.values[i / 2];
    const float s = piece % 2 ? (float)sin.values[4 + i / 2] : (float)sin.values[i / 2];
    turned.values[i] = turn(own.values[i], own.values[i ^ 1], c, s, i % 2);
  }
  return turned;
}

KW_DEVICE Piece<Value> turn_halves(const Value* head, const Angle* cos_row, const Angle* sin_row, int piece) {
  constexpr int HALF = TURNED_PIECES / 2;
  const Piece<Value> own = load_piece(head, piece), other = load_piece(head, piece ^ HALF);
  const Piece<Angle> cos = load_piece(cos_row, piece % HALF), sin = load_piece(sin_row, piece % HALF);
  Piece<Value> turned;
#pragma unroll
  for (int i = 0; i < 8; i++)
    turned.values[i] = turn(own.values[i], other.values[i], cos.values[i], sin.values[i], piece >= HALF);
  return turned;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    rope(const Value* x, int64_t x_token, int64_t x_head, const Angle* cos, int64_t cos_token, const Angle* sin,
         int64_t sin_token, Value* out, int vectors, int heads) {
  const uint32_t vector = blockIdx.x * (THREADS / PIECES) + threadIdx.x / PIECES, piece = threadIdx.x % PIECES;
  const uint32_t token = vector / heads;
  const Value* head = x + token * x_token + vector % heads * x_head;
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (vector >= vectors) return;

  Piece<Value> made;
  if (piece >= TURNED_PIECES)
    made = load_piece(head, piece);
  else if (IS_INTERLEAVED)
    made = turn_interleaved(head, cos + token * cos_token, sin + token * sin_token, piece);
  else
    made = turn_halves(head, cos + token * cos_token, sin + token * sin_token, piece);
  reinterpret_cast<Piece<Value>*>(out)[(uint64_t)vector * PIECES + piece] = made;
}
