/* The identity of a kernel's checks, so that an edit which leaves them alone makes no check stale. */
#ifndef KW_GENERATOR_CHECKS_H
#define KW_GENERATOR_CHECKS_H

#include "core/cubin.h"
#include "generator/script.h"

/*
 * A hash of the dimensions and arguments, the tolerances, and the machine code and plans of the reference, the input
 * generators and the script's own comparisons. `support` is the problem's support unit, compiled.
 */
kw_status kw_problem_identify_checks(const kw_problem *problem, const kw_cubin *support, kw_hash *out, kw_error *err);

#endif
