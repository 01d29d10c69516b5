// out = 2 - (x taps[col % 4] + lift) gain, and count = rows, only if every argument of filter.lua arrives as it should.
// Blocks have one thread, so that the stand-in driver can run this too.
namespace demo {

__constant__ float taps[6];
__constant__ long long base;

struct Settings {
  bool negate;
  struct {
    short lift;
    double gain;
  } tone;
  int rows, left_out;
  unsigned steps[3];
  alignas(16) int cols;
  float* __restrict__ out;
};

inline __device__ void filter_row(const float* x, int row, const Settings& s, float half) {
  const float two = half * (s.steps[0] + s.steps[1] + s.steps[2] + s.left_out + (base == (1ll << 32) + 5));
  for (int col = 0; col < s.cols; col++)
    s.out[(long long)row * s.cols + col] =
        two + (s.negate ? -1 : 1) * (x[col] * taps[col % 4] + s.tone.lift) * s.tone.gain;
}

template <int BOX, typename Real>
__global__ void filter(const __grid_constant__ TensorMap x, const Settings s, Real half, unsigned* tickets) {
  filter_row(fetch_row<BOX>(x, blockIdx.x, s.cols), blockIdx.x, s, half);
  atomicAdd(tickets, 1u);
}

__global__ void reference(const float* x, long long x_row, Settings s, int* count) {
  for (int row = 0; row < s.rows; row++) filter_row(x + row * x_row, row, s, 0.5f);
  *count = s.rows;
}

}  // namespace demo

__global__ void count_tickets(const unsigned* tickets, int* count) {
  if (blockIdx.x == 0) *count = is_cooperative() ? (int)*tickets : -1;
}
