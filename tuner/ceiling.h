/* The tensor cores' ceiling: a kernel that only multiplies, on the type of operands that a variant multiplies. */
#ifndef KW_TUNER_CEILING_H
#define KW_TUNER_CEILING_H

#include "core/cubin.h"
#include "core/target.h"

typedef struct kw_ceiling {
    const char *type;          /* NULL if the variant has no tensor-core instruction whose ceiling can be measured */
    bool has_slow_instruction; /* the variant has mma.sync alone, where the target has wgmma */
    bool has_warpgroups;       /* the variant has wgmma */
    kw_cubin cubin;            /* its plan names no argument, so it runs on any workload */
    double flops;              /* of one call */
} kw_ceiling;

/* `ptx` is the variant's. Free the cubin whatever the result. */
kw_status kw_ceiling_make(const char *ptx, const kw_target *target, kw_ceiling *out, kw_error *err);

#endif
