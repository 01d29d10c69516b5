/* libkernwright_rt has no scripts and no compiler. */
#include "runtime/maker.h"

#include <string.h>

const bool kw_can_compile = false;

kw_status kw_maker_open(const char *kernel, kw_maker **out, bool *is_built_in, kw_error *err)
{
    *out = NULL;
    *is_built_in = false;
    if (strpbrk(kernel, "/."))
        return kw_fail(err, KW_ERROR_INPUT, "libkernwright_rt cannot run the script %s; give the kernel's name instead",
                       kernel);
    return kw_fail(err, KW_ERROR_NOT_FOUND, "libkernwright_rt has no built-in kernels");
}
