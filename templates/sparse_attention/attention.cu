// Sparse attention. Each token attends to the cache slots that its row of `indices` names; a slot outside the cache is
// skipped. scripts/kernels/common/attention_variants.lua says what each parameter means.
//
// A row is dealt to the splits in chunks of 16 positions, and a block takes its share a tile at a time. Each split ends
// with a normalised result and its log-sum-exp, which a second kernel or the block's cluster merges. How a block works
// on its tiles is its family's business: mma/family.cuh or wgmma/family.cuh.
#include "caches/formats.cuh"
#include "merge.cuh"
//% if c.is_general then
#include "general_parameters.cuh"
//% else
#include "fixed_parameters.cuh"
//% end
//% if v.family == "mma" then
#include "mma/family.cuh"
//% else
#include "wgmma/family.cuh"
//% end

struct Variant {
//% for name, type in pairs(c.types) do
  using ${name} = ${type};
//% end
//% for _, constants in ipairs({ c.shape, c.variant }) do
//%   for name, value in pairs(constants) do
  static constexpr auto ${name} = ${value};
//%   end
//% end
};

extern "C" __global__ void __launch_bounds__(Variant::THREADS, ${c.least_blocks})
    sparse_attention(INPUT_PARAMETERS, OUTPUT_PARAMETERS, uint4* partial_values, float* partial_logs, int tokens) {
  attend<Variant>({INPUTS(Variant), tokens, OUTPUT(Variant, sink), {partial_values, partial_logs}});
}

//% if c.merge == "kernel" then
extern "C" __global__ void __launch_bounds__(Variant::MERGE_THREADS, 1) sparse_attention_merge(
    const uint4* partial_values, const float* partial_logs, MERGE_PARAMETERS${s.sink and ", const float* sink" or ""}) {
  merge_splits(partial_values, partial_logs, OUTPUT(Variant, ${s.sink and "sink" or "nullptr"}));
}
//% end
