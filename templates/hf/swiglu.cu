// silu(gate) * up, with the SiLU rounded before the product. A thread makes eight neighbouring values.
#include "common/floats.cuh"
#include "common/launch.cuh"

using Value = ${s.dtype};
constexpr int THREADS = ${c.threads};

extern "C" __global__ void __launch_bounds__(THREADS)
    swiglu(const Value* gate, const Value* up, Value* out, int64_t count) {
  const int64_t at = 8 * ((int64_t)blockIdx.x * THREADS + threadIdx.x);
  const uint64_t policy = l2_policy<true>();
  wait_for_previous_kernel();
  let_next_kernel_start();

  const auto gates = Octet<Value>::load<true>(gate + at, count - at, policy);
  const auto ups = Octet<Value>::load<true>(up + at, count - at, policy);
  float products[8];
#pragma unroll
  for (int i = 0; i < 8; i++) products[i] = Value(gates[i] / (1 + expf(-gates[i]))) * ups[i];
  Octet<Value>::of(products).store<true>(out + at, count - at);
}
