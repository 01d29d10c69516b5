// The reference and the hard inputs of quantize_activations.
#include "plain.cuh"

using X = ${s.x_type};
constexpr int INPUTS = ${s.inputs};

#include "tokens.cuh"
