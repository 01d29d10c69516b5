/* What a GPU runs of a cubin, apart from the source that gave it and from the other functions beside it. */
#ifndef KW_CORE_MACHINE_CODE_H
#define KW_CORE_MACHINE_CODE_H

#include "core/cubin.h"

/*
 * A hash of the architecture, the plan, and the code and data of the functions that the plan launches. Comments, names
 * of variables and other functions in the template do not change it. It is stored, so its rule belongs to the format.
 */
kw_hash kw_machine_code_hash(const char *arch, const json_t *plan, const void *code, size_t size);

static inline kw_hash kw_cubin_code_hash(const kw_cubin *cubin)
{
    return kw_machine_code_hash(cubin->arch, cubin->plan, cubin->code.data, cubin->code.size);
}

#endif
