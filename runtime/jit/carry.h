/*
 * Carrying winners and builds across an edit. A time is stale only if the machine code or the plan has changed, and a
 * check only if the reference, an input generator or a tolerance has.
 */
#ifndef KW_RUNTIME_JIT_CARRY_H
#define KW_RUNTIME_JIT_CARRY_H

#include "runtime/maker.h"

/* The maker's `carry`. */
bool kw_carry_entry(kw_maker *maker, const kw_wish *wish, const kw_entry *entry, kw_carried *out);

/* What became of the entries that a revision inherits. */
typedef struct kw_inheritance {
    kw_entries carried, left;
} kw_inheritance;

/*
 * Carries all that it can to the maker's revision, on `threads` threads, and stores that if `store` is writable.
 * `device` is the GPU at hand. Free `out` whatever the result.
 */
kw_status kw_carry_all(kw_maker *maker, kw_store *store, const kw_device *device, int threads, kw_inheritance *out,
                       kw_error *err);
void kw_inheritance_free(kw_inheritance *inheritance);

#endif
