// Sparse attention. Each token attends to the cache slots that its row of `indices` names; a slot outside the cache is
// skipped. scripts/kernels/common/attention_variants.lua says what each parameter means.
//
// Under the fixed schedule, a row is dealt to the splits in chunks of 16 positions. Each split ends with a normalised
// result and its log-sum-exp, which a second kernel or the block's cluster merges. planned/lists.cuh describes the
// other schedules. A block takes its share a tile at a time, and how is its family's business: see each family.cuh.
#include "caches/formats.cuh"
#include "merge.cuh"
//% if c.merge == "cuts" then
#include "planned/cuts.cuh"
#include "planned/plan.cuh"
//% end
//% if c.is_general then
#include "general_parameters.cuh"
//% else
#include "fixed_parameters.cuh"
//% end
//% if c.families.mma then
#include "mma/family.cuh"
//% end
//% if c.families.sliced then
#include "sliced/family.cuh"
//% end
//% if c.families.wgmma then
#include "wgmma/family.cuh"
//% end

//% for struct, variant in pairs(c.variants) do
struct ${struct} {
//%   for name, type in pairs(c.types) do
  using ${name} = ${type};
//%   end
//%   for _, constants in ipairs({ c.shape, variant }) do
//%     for name, value in pairs(constants) do
  static constexpr auto ${name} = ${value};
//%     end
//%   end
};
//% end

//% if c.merge == "cuts" then
extern "C" __global__ void __launch_bounds__(32 * Variant::PLAN_WARPS, Variant::PLAN_BLOCKS)
    sparse_attention_plan(INPUT_PARAMETERS, int tokens, int may_part, Lists lists) {
  plan<Variant>(INPUTS(Variant), tokens, may_part, lists);
}

extern "C" __global__ void __launch_bounds__(Variant::THREADS, Variant::LEAST_BLOCKS) sparse_attention(
    INPUT_PARAMETERS, OUTPUT_PARAMETERS, uint4* partial_values, float* partial_logs, int tokens, Lists lists) {
  ${v.family}::attend<Variant>({INPUTS(Variant), tokens, OUTPUT(Variant, sink), {partial_values, partial_logs}, lists});
}

//%   if not c.variants.Variant.RELAYS then
extern "C" __global__ void __launch_bounds__(Variant::MERGE_THREADS, 1)
    sparse_attention_merge(const uint4* partial_values, const float* partial_logs, MERGE_PARAMETERS, const float* sink,
                           int tokens, const Cut* cuts) {
  merge_cuts(partial_values, partial_logs, cuts, tokens, OUTPUT(Variant, sink));
}
//%   end
//% else
extern "C" __global__ void __launch_bounds__(Variant::THREADS, Variant::LEAST_BLOCKS)
    sparse_attention(INPUT_PARAMETERS, OUTPUT_PARAMETERS, uint4* partial_values, float* partial_logs, int tokens) {
  ${v.family}::attend<Variant>({INPUTS(Variant), tokens, OUTPUT(Variant, sink), {partial_values, partial_logs}});
}
//% end

//% if c.merge == "kernel" then
extern "C" __global__ void __launch_bounds__(Variant::MERGE_THREADS, 1) sparse_attention_merge(
    const uint4* partial_values, const float* partial_logs, MERGE_PARAMETERS${s.sink and ", const float* sink" or ""}) {
  merge_splits(partial_values, partial_logs, OUTPUT(Variant, ${s.sink and "sink" or "nullptr"}));
}
//% end

//% if c.apart_family then
extern "C" __global__ void __launch_bounds__(Apart::THREADS, Apart::LEAST_BLOCKS)
    sparse_attention_apart(INPUT_PARAMETERS, OUTPUT_PARAMETERS, int tokens, const ListSize* sizes) {
  wait_for_previous_kernel();
  if (sizes[Place<Apart>(blockIdx.x, PASSED_STEPS).number / Variant::UNITED].tiles() == 0)
    ${c.apart_family}::attend<Apart>({INPUTS(Apart), tokens, OUTPUT(Apart, sink)});
}
//% end
