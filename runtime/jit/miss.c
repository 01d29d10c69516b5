/* libkernwright runs scripts, and compiles on a miss. */
#include "runtime/miss.h"

#include "generator/embedded.h"
#include "runtime/jit/fallback.h"

const bool kw_miss_can_compile = true;

kw_status kw_miss_open_script(const char *kernel, kw_definition *out, kw_error *err)
{
    bool is_built_in = !kw_sources_is_path(kernel);
    kw_script *script;

    kw_status status = kw_script_open(kernel, &script, err);
    if (status != KW_OK)
        return is_built_in && !kw_embedded_find("scripts/kernels/", kernel, ".lua") ? KW_ERROR_NOT_FOUND : status;
    *out = (kw_definition){script->signature, script->revision, script, NULL, is_built_in};
    return KW_OK;
}

void kw_miss_close_script(kw_script *script)
{
    kw_script_close(script);
}

kw_status kw_miss_choose(kw_store *store, kw_script *script, const kw_wish *wish, kw_choice *choice, kw_error *err)
{
    kw_problem problem = {script, wish->key.shape, wish->device->target};

    KW_TRY(kw_compile_fit_target(&problem.target, err));
    choice->origin = KW_ORIGIN_COMPILED;
    return kw_fallback_choose(store, &problem, wish->device, wish->profile, &choice->entry, err);
}

kw_status kw_miss_compile(kw_store *store, kw_script *script, const kw_wish *wish, kw_choice *choice, kw_error *err)
{
    kw_problem problem = {script, wish->key.shape, wish->device->target};

    KW_TRY(kw_compile_fit_target(&problem.target, err));
    KW_TRY(kw_fallback_compile(store, &problem, json_object_get(choice->entry, "variant"), &choice->cubin, err));

    /*
     * The cubin alone is kept: as a build, it would hide a neighbour's winner that is tuned later. A database that
     * cannot take it costs the next process a compile, and is no reason to fail this one.
     */
    if (store->writable)
        kw_cubins_write(store, &choice->cubin, NULL);
    return KW_OK;
}
