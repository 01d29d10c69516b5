// What the tuner needs beside sparse attention itself: a reference, inputs, and a probe of the memory's speed.
#include "caches/formats.cuh"
#include "inputs.cuh"
#include "probe.cuh"
#include "reference.cuh"
//% if c.is_general then
#include "general_parameters.cuh"
//% else
#include "fixed_parameters.cuh"
//% end

struct Shape {
//% for name, type in pairs(c.types) do
  using ${name} = ${type};
//% end
//% for name, value in pairs(c.shape) do
  static constexpr auto ${name} = ${value};
//% end
};

extern "C" __global__ void sparse_attention_reference(INPUT_PARAMETERS, OUTPUT_PARAMETERS) {
  attend_plainly(INPUTS(Shape), OUTPUT(Shape, sink));
}

extern "C" __global__ void make_indices(INPUT_PARAMETERS, int rotation, int profile) {
  write_indices<Shape>(INPUTS(Shape), rotation, profile);
}

extern "C" __global__ void make_hostile_indices(INPUT_PARAMETERS, int kind) {
  write_hostile_indices<Shape>(INPUTS(Shape), kind);
}

extern "C" __global__ void make_caches(INPUT_PARAMETERS, int kind) { write_caches<Shape>(INPUTS(Shape), kind); }

extern "C" __global__ void magnify_queries(INPUT_PARAMETERS) { magnify<Shape>(INPUTS(Shape)); }

extern "C" __global__ void read_slots(INPUT_PARAMETERS, int tokens, uint32_t* never_written) {
  read_named_slots<Shape>(INPUTS(Shape), tokens, never_written);
}
