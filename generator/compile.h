/* From source to cubin. Safe from any thread. */
#ifndef KW_GENERATOR_COMPILE_H
#define KW_GENERATOR_COMPILE_H

#include "core/cubin.h"
#include "core/target.h"
#include "generator/unit.h"

/*
 * For the target of one of this machine's GPUs: sets its architecture to the newest that the GPU runs and NVRTC knows.
 * On failure it is left alone, and compiling for it fails for the same reason.
 */
kw_status kw_compile_fit_target(kw_target *target, kw_error *err);

/* The hash that the unit's cubin will have, so that a stored one can stand in for a compile. */
kw_status kw_unit_identify(const kw_unit *unit, kw_hash *out, kw_error *err);

/* On failure *out is empty, and err holds the compiler's errors. */
kw_status kw_unit_compile(const kw_unit *unit, kw_cubin *out, kw_error *err);

/* The same, and fills the empty `ptx`. Free that after a failure too. */
kw_status kw_unit_compile_with_ptx(const kw_unit *unit, kw_cubin *out, kw_text *ptx, kw_error *err);

#endif
