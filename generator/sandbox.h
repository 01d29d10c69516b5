/* The Lua state that holds one kernel script, under memory and instruction limits. */
#ifndef KW_GENERATOR_SANDBOX_H
#define KW_GENERATOR_SANDBOX_H

#include "generator/template.h"

enum {
    KW_SANDBOX_MEMORY_BYTES = 64 << 20,
    KW_SANDBOX_INSTRUCTIONS = 50 * 1000 * 1000 /* for each call */
};

typedef struct kw_sandbox kw_sandbox;

/* `sources` must outlive it. */
kw_status kw_sandbox_open(kw_sources *sources, kw_sandbox **out, kw_error *err);
void kw_sandbox_close(kw_sandbox *sandbox);

/* Calls a function of generator/lua/main.lua. Takes over `args`, an array. `result` may be NULL. */
kw_status kw_sandbox_call(kw_sandbox *sandbox, const char *function, json_t *args, json_t **result, kw_error *err);

/* Appends the expansion of a template, for the selected shape and this variant. */
kw_status kw_sandbox_expand(kw_sandbox *sandbox, const kw_source *file, const json_t *variant, const kw_emitter *start,
                            kw_error *err);

#endif
