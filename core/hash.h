/* Content hashes: XXH3-128 as 32 hexadecimal digits. They detect change and damage, not forgery. */
#ifndef KW_CORE_HASH_H
#define KW_CORE_HASH_H

#include <stddef.h>

typedef struct kw_hash {
    char hex[33];
} kw_hash;

kw_hash kw_hash_bytes(const void *bytes, size_t size);

/* Folds one more part into a hash that started as {0}. Where the parts are divided matters. */
void kw_hash_add(kw_hash *hash, const void *bytes, size_t size);
void kw_hash_add_string(kw_hash *hash, const char *string);

#endif
