/* The maker of libkernwright and the command: a script, its shipped winners, and a compiler. */
#ifndef KW_RUNTIME_JIT_MAKER_H
#define KW_RUNTIME_JIT_MAKER_H

#include "generator/script.h"
#include "runtime/jit/compile_cache.h"
#include "runtime/maker.h"

typedef struct kw_script_maker {
    kw_maker maker;
    pthread_mutex_t lock; /* over the script's Lua; never held during a compile */
    kw_script *script;
    bool owns_script;
    kw_compile_cache cubins;
} kw_script_maker;

static inline kw_key kw_problem_key(const kw_problem *problem)
{
    return (kw_key){problem->script->signature, problem->script->revision.hex, problem->shape};
}

/* The script must outlive the maker, and nothing else may use it during one of the maker's calls. */
kw_status kw_maker_borrow(kw_script *script, kw_maker **out, kw_error *err);

/* The maker's script at a shape, locked until kw_maker_leave. */
kw_problem kw_maker_enter(kw_maker *maker, const kw_shape *shape, const kw_target *target);
void kw_maker_leave(kw_maker *maker);

/* Takes over `unit`, which was generated with the result `status`. */
kw_status kw_maker_compile_unit(kw_maker *maker, kw_database *database, kw_status status, kw_unit *unit, kw_cubin *out,
                                kw_error *err);

#endif
