/* Whether a device can run a launch. Code that was tuned on one model may ask for more than another has. */
#ifndef KW_RUNTIME_FIT_H
#define KW_RUNTIME_FIT_H

#include "core/plan.h"
#include "runtime/driver.h"

/*
 * Opts a loaded function in to the shared memory and cluster size that the plan gives it. Fails with KW_ERROR_CUDA if
 * the current context's device could never launch this step.
 */
kw_status kw_fit_step(const kw_plan *plan, const kw_step *step, CUfunction function, kw_error *err);

#endif
