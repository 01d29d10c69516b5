/*
 * A session's compiles. Units that have the same code share one compile, whichever key asks, and whether it is over or
 * still running. One thread uses it at a time.
 */
#ifndef KW_TUNER_TRIALS_COMPILER_H
#define KW_TUNER_TRIALS_COMPILER_H

#include "cache/store.h"
#include "generator/pool.h"

/* Starts as {0}, or with only `threads` set. */
typedef struct kw_compiler {
    int threads; /* 0 for one on each core */
    kw_pool *pool;
    struct kw_compilation *compilations; /* the one last asked for is first */
    double waited_seconds;
} kw_compiler;

/* A claim on a unit's cubin. Starts as {0}, with `unit` to be filled in. */
typedef struct kw_ticket {
    kw_unit unit;
    kw_cubin stored;               /* if the database had it */
    struct kw_compilation *shared; /* otherwise */
} kw_ticket;

void kw_compiler_free(kw_compiler *compiler);

/* Identifies what the compiler makes of a unit: unlike the cubin's hash, it leaves out the launches' sizes. */
kw_status kw_unit_identify_code(const kw_unit *unit, kw_hash *out, kw_error *err);

/* Begins to compile the ticket's unit, if there is any need. Take or drop the ticket after a failure too. */
kw_status kw_compiler_begin(kw_compiler *compiler, kw_store *store, kw_ticket *ticket, kw_error *err);

/* The same for a unit that will be asked for later. Takes over the unit. */
kw_status kw_compiler_begin_ahead(kw_compiler *compiler, kw_store *store, kw_unit *unit, kw_error *err);

/* Whether taking the ticket would not wait. */
bool kw_compiler_is_ready(const kw_compiler *compiler, const kw_ticket *ticket);

/* All zero before the first compile, apart from `threads`. */
kw_pool_state kw_compiler_state(const kw_compiler *compiler);

/* Waits until more compiles have finished than had in that state, unless none is under way. */
void kw_compiler_wait_for_more(kw_compiler *compiler, const kw_pool_state *state);

/* Waits for the cubin, and ends the ticket. On failure *out is empty, and err holds the compiler's errors. */
kw_status kw_compiler_take(kw_compiler *compiler, kw_ticket *ticket, kw_cubin *out, kw_error *err);

/* Ends the ticket without waiting. A compile that has started goes on, since another key may want it. */
void kw_compiler_drop(kw_compiler *compiler, kw_ticket *ticket);

#endif
