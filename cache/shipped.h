/*
 * Winners as text: one JSON object a line, with kernel, key, device, sm_count, arch, profile, timing, median_us,
 * revision, code_hash and variant. The files with this suffix in cache/shipped/ are built into the full library.
 */
#ifndef KW_CACHE_SHIPPED_H
#define KW_CACHE_SHIPPED_H

#include "cache/entries.h"

#define KW_SHIPPED_SUFFIX ".jsonl"

/*
 * For each key, device and profile, the winner of the newest revision that has one. It needs no cubin. The order
 * follows from the winners alone. `kernel` may be NULL.
 */
kw_status kw_shipped_list(kw_store *store, const char *kernel, json_t **out, kw_error *err);

/* Appends one of those as its line. */
void kw_shipped_append(kw_text *text, const json_t *winner);

/* Adds a kernel's lines to `entries`. `path` names the text in messages. */
kw_status kw_shipped_read(const char *path, const char *text, const char *kernel, kw_entries *entries, kw_error *err);

#endif
