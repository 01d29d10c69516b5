#include "runtime/jit/compile_cache.h"

#include "cache/cubins.h"

#include <stdlib.h>
#include <string.h>

typedef struct kw_cached_cubin {
    kw_hash hash;
    bool is_pending;
    kw_cubin cubin; /* empty after a failure, and the next to ask tries again; otherwise it never changes */
    struct kw_cached_cubin *next;
} cached_cubin;

void kw_compile_cache_init(kw_compile_cache *cache)
{
    *cache = (kw_compile_cache){.lock = PTHREAD_MUTEX_INITIALIZER, .finished = PTHREAD_COND_INITIALIZER};
}

void kw_compile_cache_free(kw_compile_cache *cache)
{
    for (cached_cubin *cached = cache->cubins, *next; cached; cached = next) {
        next = cached->next;
        kw_cubin_free(&cached->cubin);
        free(cached);
    }
    pthread_cond_destroy(&cache->finished);
    pthread_mutex_destroy(&cache->lock);
}

kw_status kw_compile_cache_find_stored(kw_store *store, const kw_unit *unit, kw_cubin *out, kw_error *err)
{
    kw_hash hash;

    *out = (kw_cubin){0};
    KW_TRY(kw_unit_identify(unit, &hash, err));
    return kw_cubins_read(store, hash.hex, out, err);
}

kw_status kw_compile_variant(kw_store *store, const kw_problem *problem, const json_t *variant, kw_cubin *out,
                             kw_error *err)
{
    kw_unit unit;

    *out = (kw_cubin){0};
    kw_status status = kw_problem_generate(problem, variant, &unit, err);
    if (status == KW_OK && kw_compile_cache_find_stored(store, &unit, out, NULL) != KW_OK)
        status = kw_unit_compile(&unit, out, err);
    kw_unit_free(&unit);
    return status;
}

/* Waits for any thread that is making it. If it is still empty then, making it falls to the caller. */
static cached_cubin *claim(kw_compile_cache *cache, const kw_hash *hash, bool *must_make)
{
    pthread_mutex_lock(&cache->lock);
    cached_cubin *cached = cache->cubins;
    while (cached && strcmp(cached->hash.hex, hash->hex) != 0)
        cached = cached->next;
    if (!cached && (cached = malloc(sizeof *cached))) {
        *cached = (cached_cubin){.hash = *hash, .next = cache->cubins};
        cache->cubins = cached;
    }
    while (cached && cached->is_pending)
        pthread_cond_wait(&cache->finished, &cache->lock);
    if ((*must_make = cached && cached->cubin.code.size == 0))
        cached->is_pending = true;
    pthread_mutex_unlock(&cache->lock);
    return cached;
}

/* The cubin alone is stored: as a build, it would hide a neighbour's winner that is tuned later. */
static kw_status make(kw_database *database, const kw_unit *unit, const kw_hash *hash, kw_cubin *out, kw_error *err)
{
    kw_error why;

    kw_status status = kw_cubins_read(kw_database_begin_read(database), hash->hex, out, &why);
    KW_TRY(kw_database_end_read(database, status == KW_ERROR_NOT_FOUND ? KW_OK : status, &why, err));
    if (status == KW_OK)
        return KW_OK;
    KW_TRY(kw_unit_compile(unit, out, err));
    kw_store *store = kw_database_begin_write(database);
    if (store)
        kw_database_end_write(database, kw_cubins_write(store, out, &why), &why);
    return KW_OK;
}

kw_status kw_compile_cache_get(kw_compile_cache *cache, kw_database *database, const kw_unit *unit, kw_cubin *out,
                               kw_error *err)
{
    kw_hash hash;
    bool must_make;

    *out = (kw_cubin){0};
    KW_TRY(kw_unit_identify(unit, &hash, err));
    cached_cubin *cached = claim(cache, &hash, &must_make);
    if (!cached)
        return kw_fail_memory(err);
    if (must_make) {
        kw_status status = make(database, unit, &hash, &cached->cubin, err);
        pthread_mutex_lock(&cache->lock);
        cached->is_pending = false;
        pthread_cond_broadcast(&cache->finished);
        pthread_mutex_unlock(&cache->lock);
        KW_TRY(status);
    }
    return kw_cubin_copy(&cached->cubin, out, err);
}
