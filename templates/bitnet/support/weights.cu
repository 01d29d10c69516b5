// The reference and the hard inputs of quantize_weights.
#include "plain.cuh"

using W = ${s.w_type};
constexpr int OUTPUTS = ${s.outputs}, INPUTS = ${s.inputs}, BANDS = 1;

#include "weights.cuh"
