// Traps unless the dimensions are the multiples that segments.lua declares.
extern "C" __global__ void sum_segments(const unsigned short* ends, const unsigned* values, bool negate, unsigned start,
                                        unsigned long long flips, unsigned long long* sums, int segments, int count) {
  const int segment = blockIdx.x * blockDim.x + threadIdx.x;
  if (segments % 4) __trap();
  if (segment >= segments) return;
  unsigned long long sum = start;
  for (int i = ends[segment]; i < ends[segment + 1] && i < count; i++) sum += values[i];
  sums[segment] = (negate ? ~sum : sum) ^ flips;
}

// Copies, with one value replaced by another.
extern "C" __global__ void bump_bytes(const unsigned char* x, unsigned char* y, int count, int from, int to) {
  for (int i = 0; i < count; i++) y[i] = x[i] == from ? to : x[i];
}
