/* A compiled variant, with the plan that launches it. */
#ifndef KW_CORE_CUBIN_H
#define KW_CORE_CUBIN_H

#include "core/hash.h"
#include "core/json.h"

typedef struct kw_cubin {
    kw_hash hash; /* its identity: source, headers, plan, options, NVRTC version and architecture */
    char arch[16];
    kw_text code;
    json_t *plan;
    json_t *resources; /* for each function: registers, static_smem_bytes, spill_bytes and, if it has any, warnings */
} kw_cubin;

/* Free `out` after a failure too. */
static inline kw_status kw_cubin_copy(const kw_cubin *cubin, kw_cubin *out, kw_error *err)
{
    *out = *cubin;
    out->code = (kw_text){0};
    json_incref(out->plan);
    json_incref(out->resources);
    kw_text_append(&out->code, cubin->code.data, cubin->code.size);
    return kw_text_status(&out->code, err);
}

static inline void kw_cubin_free(kw_cubin *cubin)
{
    kw_text_free(&cubin->code);
    json_decref(cubin->plan);
    json_decref(cubin->resources);
    *cubin = (kw_cubin){0};
}

#endif
