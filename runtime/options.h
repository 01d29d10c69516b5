#ifndef KW_RUNTIME_OPTIONS_H
#define KW_RUNTIME_OPTIONS_H

#include "core/error.h"

#include <string.h>

/*
 * Copies a caller's option struct, which starts with its size, into this release's. Fields that the caller's release
 * lacks become zero; fields that this release lacks must be zero. Add a field only past the struct's old sizeof: an
 * older caller's trailing padding holds anything.
 */
static inline kw_status kw_options_copy(void *ours, size_t our_size, const void *theirs, kw_error *err)
{
    size_t size;

    memset(ours, 0, our_size);
    if (!theirs)
        return KW_OK;
    memcpy(&size, theirs, sizeof size);
    if (size < sizeof size || size > 4096)
        return kw_fail(err, KW_ERROR_INPUT, "the options' size field is %zu; set it to the struct's sizeof", size);
    for (size_t i = our_size; i < size; i++)
        if (((const char *)theirs)[i])
            return kw_fail(err, KW_ERROR_INPUT, "the options set a field that this release lacks; upgrade Kernwright");
    memcpy(ours, theirs, size < our_size ? size : our_size);
    return KW_OK;
}

#endif
