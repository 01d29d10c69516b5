#include "tuner/trials/compiler.h"

#include "core/clock.h"
#include "core/parallel.h"
#include "runtime/jit/compile_cache.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_KEPT = 1024 /* bounds the memory; the database has every cubin that was tried */
};

typedef struct kw_compilation {
    kw_hash code;
    kw_compile_job job; /* owns the unit of the first ticket that asked */
    int tickets;
    struct kw_compilation *next;
} compilation;

static void forget(compilation **link)
{
    compilation *old = *link;

    *link = old->next;
    kw_unit_free(&old->job.unit);
    kw_cubin_free(&old->job.cubin);
    free(old);
}

void kw_compiler_free(kw_compiler *compiler)
{
    for (compilation *c = compiler->compilations; c; c = c->next)
        kw_pool_cancel(compiler->pool, &c->job);
    while (compiler->compilations) {
        kw_pool_wait(compiler->pool, &compiler->compilations->job);
        forget(&compiler->compilations);
    }
    kw_pool_free(compiler->pool);
    *compiler = (kw_compiler){0};
}

kw_status kw_unit_identify_code(const kw_unit *unit, kw_hash *out, kw_error *err)
{
    static const char *const sizes[] = {"grid", "block", "cluster", "smem_bytes", "dependent"};
    kw_unit bare = *unit;
    json_t *launch;
    size_t i;

    if (!(bare.plan = json_deep_copy(unit->plan)))
        return kw_fail_memory(err);
    json_object_del(bare.plan, "workspace");
    json_array_foreach (json_object_get(bare.plan, "launches"), i, launch)
        for (size_t j = 0; j < KW_COUNT(sizes); j++)
            json_object_del(launch, sizes[j]);
    kw_status status = kw_unit_identify(&bare, out, err);
    json_decref(bare.plan);
    return status;
}

/* The link to the compilation of this code, or the empty one at the list's end. */
static compilation **link_to(kw_compiler *compiler, const kw_hash *code)
{
    compilation **link = &compiler->compilations;

    while (*link && strcmp((*link)->code.hex, code->hex) != 0)
        link = &(*link)->next;
    return link;
}

static void forget_oldest(kw_compiler *compiler)
{
    compilation **link = &compiler->compilations;

    for (int count = 0; *link; count++) {
        if (count >= MOST_KEPT && (*link)->tickets == 0 && kw_pool_is_done(compiler->pool, &(*link)->job))
            forget(link);
        else
            link = &(*link)->next;
    }
}

static kw_status start(kw_compiler *compiler, kw_unit *unit, const kw_hash *code, compilation **out, kw_error *err)
{
    if (!compiler->pool)
        KW_TRY(kw_pool_create(compiler->threads, &compiler->pool, err));
    if (!(*out = malloc(sizeof **out)))
        return kw_fail_memory(err);
    **out = (compilation){.code = *code, .job.unit = *unit};
    *unit = (kw_unit){0};
    kw_pool_submit(compiler->pool, &(*out)->job);
    return KW_OK;
}

kw_status kw_compiler_begin(kw_compiler *compiler, kw_store *store, kw_ticket *ticket, kw_error *err)
{
    kw_error why;
    kw_hash code;

    KW_TRY(kw_unit_identify_code(&ticket->unit, &code, err));
    compilation **link = link_to(compiler, &code), *c = *link;
    if (c) {
        *link = c->next;
    } else {
        kw_status status = kw_compile_cache_find_stored(store, &ticket->unit, &ticket->stored, &why);
        if (status != KW_ERROR_NOT_FOUND)
            return status == KW_OK ? KW_OK : kw_fail(err, status, "%s", why.message);
        forget_oldest(compiler);
        KW_TRY(start(compiler, &ticket->unit, &code, &c, err));
    }
    c->next = compiler->compilations;
    compiler->compilations = ticket->shared = c;
    c->tickets++;
    return KW_OK;
}

static void end(kw_ticket *ticket)
{
    if (ticket->shared)
        ticket->shared->tickets--;
    kw_unit_free(&ticket->unit);
    kw_cubin_free(&ticket->stored);
    *ticket = (kw_ticket){0};
}

kw_status kw_compiler_begin_ahead(kw_compiler *compiler, kw_store *store, kw_unit *unit, kw_error *err)
{
    kw_ticket ticket = {.unit = *unit};

    *unit = (kw_unit){0};
    kw_status status = kw_compiler_begin(compiler, store, &ticket, err);
    end(&ticket);
    return status;
}

bool kw_compiler_is_ready(const kw_compiler *compiler, const kw_ticket *ticket)
{
    return !ticket->shared || kw_pool_is_done(compiler->pool, &ticket->shared->job);
}

kw_pool_state kw_compiler_state(const kw_compiler *compiler)
{
    if (compiler->pool)
        return kw_pool_read_state(compiler->pool);
    return (kw_pool_state){.threads = kw_pool_count_threads(compiler->threads)};
}

void kw_compiler_wait_for_more(kw_compiler *compiler, const kw_pool_state *state)
{
    double started = kw_clock_seconds();

    if (compiler->pool)
        kw_pool_wait_for_more(compiler->pool, state->finished);
    compiler->waited_seconds += kw_clock_seconds() - started;
}

/* The compiled code, under the plan and identity of the ticket's unit. What compiling added to the plan stays. */
static kw_status adopt(const kw_cubin *compiled, const kw_unit *unit, kw_cubin *out, kw_error *err)
{
    KW_TRY(kw_cubin_copy(compiled, out, err));
    if (!unit->plan) /* it is the unit that was compiled */
        return KW_OK;
    json_decref(out->plan);
    out->plan = json_copy(unit->plan);
    if (json_object_update_missing(out->plan, compiled->plan) != 0)
        return kw_fail_memory(err);
    return kw_unit_identify(unit, &out->hash, err);
}

kw_status kw_compiler_take(kw_compiler *compiler, kw_ticket *ticket, kw_cubin *out, kw_error *err)
{
    kw_status status = KW_OK;

    *out = ticket->stored;
    ticket->stored = (kw_cubin){0};
    if (ticket->shared) {
        kw_compile_job *job = &ticket->shared->job;
        double started = kw_clock_seconds();
        kw_pool_wait(compiler->pool, job);
        compiler->waited_seconds += kw_clock_seconds() - started;
        kw_unit_free(&job->unit);
        status = job->status == KW_OK ? adopt(&job->cubin, &ticket->unit, out, err)
                                      : kw_fail(err, job->status, "%s", job->error.message);
    }
    if (status != KW_OK)
        kw_cubin_free(out);
    end(ticket);
    return status;
}

void kw_compiler_drop(kw_compiler *compiler, kw_ticket *ticket)
{
    compilation *c = ticket->shared;

    end(ticket);
    if (c && c->tickets == 0 && kw_pool_cancel(compiler->pool, &c->job))
        forget(link_to(compiler, &c->code));
}
