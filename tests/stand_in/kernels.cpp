// The real CUDA source of the kernels that need no barrier, compiled for the host and run one thread at a time.
#include <chrono>
#include <cmath>
#include <cstring>
#include <utility>

#include "stand_in.h"

namespace {

struct Trap {};
struct uint4 {
  unsigned x, y, z, w;
};
thread_local Extent gridDim, blockDim, blockIdx, threadIdx;

template <typename To, typename From>
To same_bits(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

long long __double_as_longlong(double value) { return same_bits<long long>(value); }
double __longlong_as_double(long long bits) { return same_bits<double>(bits); }
long long clock64() { return std::chrono::steady_clock::now().time_since_epoch().count(); }
void __trap() { throw Trap(); }
void atomicAdd(unsigned long long* at, unsigned long long value) { *at += value; }
void atomicMin(unsigned long long* at, unsigned long long value) { *at = std::min(*at, value); }

}  // namespace

#define __global__
#define __device__
#include "templates/tuner/helpers.cu"  // NOLINT(bugprone-suspicious-include)
#include "tests/kernels/pick.cuh"
#include "tests/kernels/segments.cuh"

namespace {

// The tutorial's kernel has a constant that only its cubin knows, so the first thread does all of its work.
void silu_mul(const float* gate, const float* up, float* out, int n) {
  for (int i = 0; i < n && blockIdx.x == 0 && threadIdx.x == 0; i++)
    out[i] = gate[i] / (1 + std::exp(-gate[i])) * up[i];
}
constexpr auto silu_mul_reference = silu_mul;

template <typename T>
T parameter(const void* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

template <typename... Types, size_t... I>
void unpack(void (*kernel)(Types...), [[maybe_unused]] void** params, std::index_sequence<I...>) {
  kernel(parameter<Types>(params[I])...);
}

template <typename... Types>
void unpack(void (*kernel)(Types...), void** params) {
  unpack(kernel, params, std::index_sequence_for<Types...>());
}

}  // namespace

HostKernel find_host_kernel(const std::string& name) {
#define KNOW(kernel) \
  if (name == #kernel) return [](void** params) { unpack(kernel, params); }
  KNOW(kw_fill);
  KNOW(kw_digest);
  KNOW(kw_compare);
  KNOW(kw_detail);
  KNOW(kw_stream);
  KNOW(pick_gather);
  KNOW(pick_finish);
  KNOW(pick_reference);
  KNOW(pick_check);
  KNOW(make_picks);
  KNOW(sum_segments);
  KNOW(bump_bytes);
  KNOW(silu_mul);
  KNOW(silu_mul_reference);
  return nullptr;
}

CUresult run_host_kernel(HostKernel body, Extent grid, Extent block, void** params) {
  gridDim = grid, blockDim = block;
  try {
    for (blockIdx = {}; blockIdx.x < grid.x; blockIdx.x++)
      for (threadIdx = {}; threadIdx.x < block.x; threadIdx.x++) body(params);
  } catch (const Trap&) {
    return CUDA_ERROR_LAUNCH_FAILED;
  }
  return CUDA_SUCCESS;
}
