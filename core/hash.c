#include "core/hash.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define XXH_INLINE_ALL /* leaves the libraries with no run-time dependency on xxHash */
#include <xxhash.h>

kw_hash kw_hash_bytes(const void *bytes, size_t size)
{
    kw_hash hash;
    XXH128_hash_t bits = XXH3_128bits(bytes, size);

    snprintf(hash.hex, sizeof hash.hex, "%016" PRIx64 "%016" PRIx64, bits.high64, bits.low64);
    return hash;
}

void kw_hash_add(kw_hash *hash, const void *bytes, size_t size)
{
    const kw_hash pair[2] = {*hash, kw_hash_bytes(bytes, size)};
    *hash = kw_hash_bytes(pair, sizeof pair);
}

void kw_hash_add_string(kw_hash *hash, const char *string)
{
    kw_hash_add(hash, string, strlen(string));
}
