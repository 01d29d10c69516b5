// A matrix's ternary codes, one to a byte, and their scale.
#include "common/floats.cuh"

using W = ${s.w_type};
using Count = ${c.weights.count_type};
constexpr Count COUNT = ${s.outputs * s.inputs}, BAND = ${c.weights.band}, FIRST_KEPT = ${c.weights.first_kept};
constexpr int BANDS = ${c.weights.bands}, SUM_DEPTH = ${c.weights.sum_depth};
constexpr int CODE_BLOCKS = ${c.weights.blocks}, CODE_THREADS = ${c.weights.threads}, CODE_DEPTH = ${c.weights.depth};

#include "weights.cuh"

extern "C" __global__ void __launch_bounds__(CODE_THREADS, 1)
    write_codes(const W* w, const float* block_sums, uint8_t* codes, float* scale) {
  wait_for_previous_kernel();
  let_next_kernel_start();
  const float mean = write_weight_codes(w, block_sums, blockIdx.x, codes);
  if (blockIdx.x == 0 && threadIdx.x == 0) *scale = at_least_the_least(mean);
}
