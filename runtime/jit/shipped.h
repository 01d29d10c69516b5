/* The winners that are built into this release. */
#ifndef KW_RUNTIME_JIT_SHIPPED_H
#define KW_RUNTIME_JIT_SHIPPED_H

#include "cache/entry.h"

/* Adds those of one kernel to `out`. */
kw_status kw_shipped_read_built_in(const char *kernel, kw_entries *out, kw_error *err);

#endif
