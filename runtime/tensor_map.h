/* Making a tensor map on the host, as each launch does. */
#ifndef KW_RUNTIME_TENSOR_MAP_H
#define KW_RUNTIME_TENSOR_MAP_H

#include "core/field.h"

/*
 * Writes KW_TENSOR_MAP_BYTES to `out`, which need not be aligned: zeros for a tensor that is absent or empty. Equal
 * inputs give equal bytes. Needs a current context.
 */
kw_status kw_tensor_map_encode(const kw_tensor_map *map, uint64_t address, const int64_t *symbols, void *out,
                               kw_error *err);

#endif
