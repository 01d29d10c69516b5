/* Compiles a unit only if neither this process nor the database has its cubin. Safe from any thread. */
#ifndef KW_RUNTIME_JIT_COMPILE_CACHE_H
#define KW_RUNTIME_JIT_COMPILE_CACHE_H

#include "generator/compile.h"
#include "generator/script.h"
#include "runtime/database.h"

typedef struct kw_compile_cache {
    pthread_mutex_t lock; /* over the list; never held during a compile */
    pthread_cond_t finished;
    struct kw_cached_cubin *cubins;
} kw_compile_cache;

void kw_compile_cache_init(kw_compile_cache *cache);
void kw_compile_cache_free(kw_compile_cache *cache);

/* Threads that want one unit at once share a compile. The database keeps the cubin if it can. */
kw_status kw_compile_cache_get(kw_compile_cache *cache, kw_database *database, const kw_unit *unit, kw_cubin *out,
                               kw_error *err);

/* The unit's cubin from the database; KW_ERROR_NOT_FOUND if it has none that is whole. */
kw_status kw_compile_cache_find_stored(kw_store *store, const kw_unit *unit, kw_cubin *out, kw_error *err);

/* The variant's cubin from the database, or else compiled now. Stores nothing. */
kw_status kw_compile_variant(kw_store *store, const kw_problem *problem, const json_t *variant, kw_cubin *out,
                             kw_error *err);

#endif
