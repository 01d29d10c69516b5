/* libkernwright_rt has no scripts and no compiler. */
#include "runtime/miss.h"

#include <string.h>

const bool kw_miss_can_compile = false;

kw_status kw_miss_open_script(const char *kernel, kw_definition *out, kw_error *err)
{
    (void)out;
    if (strpbrk(kernel, "/."))
        return kw_fail(err, KW_ERROR_INPUT, "libkernwright_rt cannot run the script %s; give the kernel's name instead",
                       kernel);
    return kw_fail(err, KW_ERROR_NOT_FOUND, "libkernwright_rt has no built-in kernels");
}

void kw_miss_close_script(struct kw_script *script)
{
    (void)script;
}

kw_status kw_miss_choose(kw_store *store, struct kw_script *script, const kw_wish *wish, kw_choice *choice,
                         kw_error *err)
{
    return kw_miss_compile(store, script, wish, choice, err);
}

kw_status kw_miss_compile(kw_store *store, struct kw_script *script, const kw_wish *wish, kw_choice *choice,
                          kw_error *err)
{
    (void)store, (void)script, (void)wish, (void)choice;
    return kw_fail(err, KW_ERROR_NOT_FOUND, "libkernwright_rt cannot compile");
}
