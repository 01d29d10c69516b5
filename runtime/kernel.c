#include "runtime/kernel.h"

#include <stdlib.h>

static json_t *describe(const kw_key *key, const kw_choice *choice)
{
    kw_text variant = {0}, plan = {0};

    kw_json_append_pairs(&variant, choice->variant);
    kw_json_append(&plan, choice->cubin.plan);
    json_t *strings =
        json_pack("{s:o, s:s, s:s, s:o, s:s, s:s, s:s, s:i}", "key", kw_key_text(key, KW_FORM_KEY), "profile",
                  choice->origin == KW_ORIGIN_COMPILED ? "" : choice->source.profile, "variant",
                  kw_text_string(&variant), "passed_over", kw_json_text(kw_text_string(&choice->passed_over)), "plan",
                  plan.data, "revision", key->revision, "cubin", choice->cubin.hash.hex, "origin", (int)choice->origin);
    kw_text_free(&variant);
    kw_text_free(&plan);
    return strings;
}

kw_status kw_kernel_identify(const kw_key *key, const kw_choice *choice, kw_hash *out, kw_error *err)
{
    unsigned long long context_id; /* unlike its address, never used again after a context is destroyed */
    kw_text text = {0};

    KW_TRY(kw_cuda(kw_cu.CtxGetId(NULL, &context_id), "identify the context", err));
    json_t *strings = describe(key, choice);
    kw_text_printf(&text, "%llu", context_id);
    kw_json_append(&text, strings);
    *out = kw_hash_bytes(text.data, text.size);
    kw_status status = kw_text_status(&text, err);
    json_decref(strings);
    kw_text_free(&text);
    return status;
}

static kw_status load(const kw_key *key, const kw_choice *choice, kw_kernel *kernel, kw_error *err)
{
    KW_TRY(kw_cuda(kw_cu.CtxGetCurrent(&kernel->context), "find the context", err));
    KW_TRY(kw_cuda(kw_cu.ModuleLoadData(&kernel->module, choice->cubin.code.data), "load the cubin", err));
    KW_TRY(kw_program_open(kernel->module, choice->cubin.plan, key->signature, &kernel->program, err));
    KW_TRY(kw_program_fits(&kernel->program, kw_shape_largest(key->signature, &key->shape).values, err));
    if (!(kernel->strings = describe(key, choice)))
        return kw_fail_memory(err);
    kw_binding_init(&kernel->binding, key->signature, &key->shape);
    kernel->info = (kw_kernel_info){
        .name = key->signature->name,
        .revision = key->revision,
        .key = kw_json_string(kernel->strings, "key"),
        .origin = choice->origin,
        .profile = kw_json_string(kernel->strings, "profile"),
        .variant = kw_json_string(kernel->strings, "variant"),
        .passed_over = kw_json_string(kernel->strings, "passed_over"),
        .plan = kw_json_string(kernel->strings, "plan"),
        .function_count = (size_t)kernel->program.plan->step_count,
        .functions = kernel->program.functions,
    };
    return kw_kernel_identify(key, choice, &kernel->identity, err);
}

kw_status kw_kernel_load(const kw_key *key, const kw_choice *choice, kw_kernel **out, kw_error *err)
{
    kw_kernel *kernel = calloc(1, sizeof *kernel);

    *out = NULL;
    if (!kernel)
        return kw_fail_memory(err);
    kw_status status = load(key, choice, kernel, err);
    if (status == KW_OK)
        *out = kernel;
    else
        kw_kernel_unload(kernel);
    return status;
}

void kw_kernel_unload(kw_kernel *kernel)
{
    bool pushed;

    if (kernel->module && kw_context_enter(kernel->context, &pushed, NULL) == KW_OK) {
        kw_cu.ModuleUnload(kernel->module);
        kw_context_leave(pushed);
    }
    kw_program_close(&kernel->program);
    json_decref(kernel->strings);
    free(kernel);
}

const kw_kernel_info *kw_kernel_describe(const kw_kernel *kernel)
{
    return kernel ? &kernel->info : NULL;
}
