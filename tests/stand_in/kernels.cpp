// The real CUDA source of the kernels that need no barrier, compiled for the host and run one thread at a time.
#include <chrono>
#include <cmath>
#include <cstring>
#include <exception>
#include <utility>

#include "stand_in.h"

namespace {

struct Trap : std::exception {};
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
void atomicAdd(unsigned* at, unsigned value) { *at += value; }
void atomicMin(unsigned long long* at, unsigned long long value) { *at = std::min(*at, value); }

// What filter.cu does with instructions that the host lacks.
thread_local Geometry running;
using TensorMap = HostTensorMap;
bool is_cooperative() { return running.is_cooperative; }

template <int BOX>
const float* fetch_row(const TensorMap& x, unsigned row, unsigned cols) {
  if (x.box[0] != BOX || x.extents[0] != cols || x.extents[1] != gridDim.x || running.smem_bytes < 4 * cols) __trap();
  return reinterpret_cast<const float*>(x.address + row * x.stride_bytes[1]);
}

}  // namespace

#define __constant__ thread_local
#define __grid_constant__
#define __global__
#define __device__
#include "templates/tuner/helpers.cu"  // NOLINT(bugprone-suspicious-include)
#include "tests/kernels/filter.cuh"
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
#define KNOW_AS(symbol, ...) \
  if (name.rfind(symbol, 0) == 0) return [](void** params) { unpack(__VA_ARGS__, params); }
#define KNOW(kernel) \
  if (name == #kernel) KNOW_AS(#kernel, kernel)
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
  KNOW_AS("_ZN4demo6filterILi32", demo::filter<32, float>);
  KNOW_AS("_ZN4demo6filterILi64", demo::filter<64, float>);
  KNOW_AS("_ZN4demo9reference", demo::reference);
  KNOW_AS("_Z13count_tickets", count_tickets);
  return nullptr;
}

CUresult run_host_kernel(const CUfunc_st& function, const Geometry& geometry, void** params) {
  for (const auto& [name, bytes] : function.module->variables) {
    if (name == "_ZN4demo4tapsE") std::memcpy(demo::taps, bytes.data(), sizeof demo::taps);
    if (name == "_ZN4demo4baseE") std::memcpy(&demo::base, bytes.data(), sizeof demo::base);
  }
  running = geometry, gridDim = geometry.grid, blockDim = geometry.block;
  try {
    for (blockIdx = {}; blockIdx.x < gridDim.x; blockIdx.x++)
      for (threadIdx = {}; threadIdx.x < blockDim.x; threadIdx.x++) function.body(params);
  } catch (const Trap&) {
    return CUDA_ERROR_LAUNCH_FAILED;
  }
  return CUDA_SUCCESS;
}
