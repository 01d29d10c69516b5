/* Compiled code, stored once under its hash. */
#ifndef KW_CACHE_CUBINS_H
#define KW_CACHE_CUBINS_H

#include "cache/store.h"
#include "core/cubin.h"

/* Covers the plan too: a damaged grid is as harmful as a damaged instruction. */
kw_hash kw_cubins_checksum(const char *hash, const char *arch, const char *plan, const void *code, size_t size);

/* KW_ERROR_NOT_FOUND when it is absent or fails its checksum; the message says which. */
kw_status kw_cubins_read(kw_store *store, const char *hash, kw_cubin *out, kw_error *err);

/* Replaces a damaged copy. */
kw_status kw_cubins_write(kw_store *store, const kw_cubin *cubin, kw_error *err);

#endif
