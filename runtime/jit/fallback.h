/* The variant to use where there is no winner, and cubins that are compiled only when the database lacks them. */
#ifndef KW_RUNTIME_JIT_FALLBACK_H
#define KW_RUNTIME_JIT_FALLBACK_H

#include "cache/entries.h"
#include "generator/compile.h"
#include "generator/nearest.h"

static inline kw_key kw_problem_key(const kw_problem *problem)
{
    return (kw_key){problem->script->signature, problem->script->revision.hex, problem->shape};
}

/* The winners of a kernel that are built into this release, as entries. */
kw_status kw_fallback_list_shipped(const char *kernel, json_t **out, kw_error *err);

/*
 * {variant}: the key's shipped winner or its winner here under an older revision, as far as the script allows it; else
 * the default. From a shipped winner, it also has `shipped`: {device, profile, median_us, stale, adapted}. `store` may
 * be NULL.
 */
kw_status kw_fallback_choose(kw_store *store, const kw_problem *problem, const kw_device *device, const char *profile,
                             json_t **out, kw_error *err);

/* The unit's cubin from the database; KW_ERROR_NOT_FOUND if it has none that is whole. */
kw_status kw_fallback_find(kw_store *store, const kw_unit *unit, kw_cubin *out, kw_error *err);

/* The same, or else compiled now. Stores nothing. */
kw_status kw_fallback_compile(kw_store *store, const kw_problem *problem, const json_t *variant, kw_cubin *out,
                              kw_error *err);

#endif
