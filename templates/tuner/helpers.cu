// The tuner's own kernels: fill, digest, compare, and two probes. They use no barrier and no warp instruction, so the
// tests' stand-in driver runs this same code one thread at a time.
#include "helpers.h"

typedef unsigned long long kw_bits;

#define KW_FOR_EACH(i, count)                                                       \
  for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < (count); \
       i += (long long)gridDim.x * blockDim.x)

static __device__ kw_bits kw_mix(kw_bits x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ull;
  x = (x ^ x >> 27) * 0x94d049bb133111ebull;
  return x ^ x >> 31;
}

static __device__ kw_bits kw_load(const void* data, long long i, int bytes) {
  if (bytes == 1) return ((const unsigned char*)data)[i];
  if (bytes == 2) return ((const unsigned short*)data)[i];
  return bytes == 4 ? ((const unsigned*)data)[i] : ((const kw_bits*)data)[i];
}

static __device__ void kw_store(void* data, long long i, int bytes, kw_bits bits) {
  if (bytes == 1) ((unsigned char*)data)[i] = bits;
  if (bytes == 2) ((unsigned short*)data)[i] = bits;
  if (bytes == 4) ((unsigned*)data)[i] = bits;
  if (bytes == 8) ((kw_bits*)data)[i] = bits;
}

// Cuts a double down to a narrower float. What is too small for it becomes zero; nothing here is too large.
static __device__ kw_bits kw_encode(double value, kw_element type) {
  const kw_bits wide = __double_as_longlong(value);
  const int fraction_bits = 8 * type.bytes - 1 - type.exponent_bits;
  const long long exponent = (long long)(wide >> 52 & 0x7ff) - 1023 + ((1 << (type.exponent_bits - 1)) - 1);
  if (exponent <= 0) return 0;
  return wide >> 63 << (8 * type.bytes - 1) | exponent << fraction_bits |
         (wide & ((1ull << 52) - 1)) >> (52 - fraction_bits);
}

static __device__ double kw_decode(kw_bits bits, kw_element type) {
  const int width = 8 * type.bytes, fraction_bits = width - 1 - type.exponent_bits;
  if (type.exponent_bits == 0)
    return type.is_signed ? (double)((long long)(bits << (64 - width)) >> (64 - width)) : (double)bits;
  if (type.bytes == 8) return __longlong_as_double(bits);
  if (!type.is_signed) return bits == 255 ? __longlong_as_double(0x7ff8ll << 48) : ldexp(1.0, (int)bits - 127);

  const int top = (1 << type.exponent_bits) - 1, exponent = bits >> fraction_bits & top;
  const kw_bits one = 1ull << fraction_bits, fraction = bits & (one - 1);
  double magnitude = ldexp((double)(exponent ? one + fraction : 2 * fraction), exponent - top / 2 - fraction_bits);
  if (exponent == top && (type.exponent_bits > 4 || fraction == one - 1))  // e4m3 has one NaN and no infinity
    magnitude = __longlong_as_double(fraction ? 0x7ff8ll << 48 : 0x7ffll << 52);
  return bits >> (width - 1) ? -magnitude : magnitude;
}

// Floats are close to standard normal, and e8m0 is from 1/8 to 16. Bytes take any value, and wider integers 0 to 127.
static __device__ kw_bits kw_draw(kw_bits luck, kw_element type) {
  if (type.exponent_bits == 0) return luck & (type.is_bool ? 1 : type.bytes == 1 ? 255 : 127);
  if (!type.is_signed) return 124 + luck % 8;
  const int sum = (luck & 0xffff) + (luck >> 16 & 0xffff) + (luck >> 32 & 0xffff) + (luck >> 48);
  return kw_encode((sum - 131070) * (1.7320508075688772 / 65536), type);
}

extern "C" __global__ void kw_fill(void* data, long long count, kw_element type, kw_bits seed) {
  KW_FOR_EACH(i, count) kw_store(data, i, type.bytes, kw_draw(kw_mix(kw_mix(seed) + i * 0x9e3779b97f4a7c15ull), type));
}

// Adds to `digest`, whose words are summed afterwards.
extern "C" __global__ void kw_digest(const kw_bits* words, long long count, kw_bits* digest) {
  kw_bits sum = 0;
  KW_FOR_EACH(i, count) sum += kw_mix(words[i] + (i + 1) * 0x9e3779b97f4a7c15ull);
  if (sum) atomicAdd(&digest[blockIdx.x % KW_DIGEST_WORDS], sum);
}

static __device__ long long kw_offset(const kw_comparison& how, long long element) {
  long long offset = 0;
  for (int axis = how.rank - 1; axis >= 0; axis--) {
    offset += element % how.extents[axis] * how.strides[axis];
    element /= how.extents[axis];
  }
  return offset;
}

// The detail's `error` is how often the result's row has the reference's element, and `bound` how often it should.
static __device__ bool kw_is_in_set(const void* got, const void* want, const kw_comparison& how, long long element,
                                    kw_verdict* detail) {
  const long long length = how.rank ? how.extents[how.rank - 1] : 1, step = how.rank ? how.strides[how.rank - 1] : 0;
  const long long first = kw_offset(how, element - element % length);
  const kw_bits wanted = kw_load(want, first + element % length * step, how.element.bytes);
  long long found = 0, needed = 0;
  for (long long i = 0; i < length; i++) {
    found += kw_load(got, first + i * step, how.element.bytes) == wanted;
    needed += kw_load(want, first + i * step, how.element.bytes) == wanted;
  }
  if (detail)
    detail->want = kw_decode(wanted, how.element), detail->error = (double)found, detail->bound = (double)needed,
    detail->worst_element = element;
  return found == needed;
}

static __device__ kw_bits kw_digest_set(const void* data, const kw_comparison& how, long long row) {
  const long long first = kw_offset(how, row * how.row_length), step = how.strides[how.rank - 1];
  kw_bits sum = 0;
  for (long long i = 0; i < how.row_length; i++)
    sum += kw_mix(kw_load(data, first + i * step, how.element.bytes) + 0x9e3779b97f4a7c15ull);
  return sum;
}

static __device__ bool kw_row_passes(const void* got, const void* want, const kw_comparison& how, long long row,
                                     kw_verdict* detail) {
  if (how.by_digest) return kw_digest_set(got, how, row) == kw_digest_set(want, how, row);
  if (how.as_set) return kw_is_in_set(got, want, how, row, detail);
  const long long first = kw_offset(how, row * how.row_length), step = how.rank ? how.strides[how.rank - 1] : 0;
  double error = 0, norm = 0, worst = -1;
  for (long long i = 0; i < how.row_length; i++) {
    const kw_bits a = kw_load(got, first + i * step, how.element.bytes);
    const kw_bits b = kw_load(want, first + i * step, how.element.bytes);
    const double x = kw_decode(a, how.element), y = kw_decode(b, how.element);
    const bool by_bits = how.exact || how.element.exponent_bits == 0;
    const bool same = by_bits ? a == b : x == y || (how.nan_matches_nan && x != x && y != y);
    const double gap = same ? 0 : by_bits && x == y ? 1 : fabs(x - y);  // two zeros, or two large integers
    error = how.row_length == 1 ? gap : error + gap * gap;
    if (y - y == 0) norm = how.row_length == 1 ? fabs(y) : norm + y * y;
    if (detail && worst == worst && !(gap <= worst))
      worst = gap, detail->got = x, detail->want = y, detail->worst_element = row * how.row_length + i;
  }
  if (how.row_length > 1) error = sqrt(error), norm = sqrt(norm);
  const double bound = how.abs + how.rel * norm;
  if (detail) detail->error = error, detail->bound = bound;
  return error <= bound;  // false for NaN
}

extern "C" __global__ void kw_compare(const void* got, const void* want, kw_comparison how, kw_verdict* verdict) {
  kw_bits failed = 0, first = ~0ull;
  KW_FOR_EACH(row, how.rows) {
    if (!kw_row_passes(got, want, how, row, nullptr) && !failed++) first = row;
  }
  if (failed) atomicAdd(&verdict->failed_rows, failed), atomicMin(&verdict->first_row, first);
}

// One thread, after kw_compare found a failure.
extern "C" __global__ void kw_detail(const void* got, const void* want, kw_comparison how, kw_verdict* verdict) {
  if (blockIdx.x == 0 && threadIdx.x == 0) kw_row_passes(got, want, how, verdict->first_row, verdict);
}

// Reads 16 bytes at a time, and computes nothing.
extern "C" __global__ void kw_stream(const uint4* data, long long count, unsigned* never_written) {
  const long long first = 4ll * blockIdx.x * blockDim.x + threadIdx.x;
  unsigned folded = 0;
  uint4 read[4] = {};
  for (int i = 0; i < 4; i++)
    if (first + i * blockDim.x < count) read[i] = data[first + i * blockDim.x];
  for (const uint4& v : read) folded ^= v.x ^ v.y ^ v.z ^ v.w;
  if (folded == 0x9e3779b9u) *never_written = folded;
}

extern "C" __global__ void kw_empty() {}
