/* Whether a device can run a launch. Code that was tuned on one model may ask for more than another has. */
#ifndef KW_RUNTIME_FIT_H
#define KW_RUNTIME_FIT_H

#include "core/plan.h"
#include "runtime/driver.h"

#include <kernwright.h>

/* What a launch whose size is known only at run time is held to. */
typedef struct kw_limits {
    int smem_bytes;          /* dynamic */
    int sm_count;            /* only for a cooperative launch, as is the next */
    int64_t resident_blocks; /* with no shared memory, where that varies */
} kw_limits;

/*
 * Opts the launch's function in to the shared memory and cluster size that the plan gives it. Fails with KW_ERROR_CUDA
 * if the current context's device could never launch this step.
 */
kw_status kw_fit_step(const kw_plan *plan, const kw_step *step, const kw_launch *launch, kw_limits *out, kw_error *err);

/* Sets the shared memory of a launch that has its grid, and checks both against the limits. */
kw_status kw_fit_launch(const kw_step *step, const kw_limits *limits, const int64_t *values, kw_launch *launch,
                        kw_error *err);

#endif
