/* Combining databases, and drawing a small one from a large one. docs/deployment.md gives the rules. */
#ifndef KW_CACHE_MERGE_H
#define KW_CACHE_MERGE_H

#include "cache/store.h"

/*
 * Adds all of the files in one transaction. *dropped counts the winners that are left out because a later trial found
 * them wrong.
 */
kw_status kw_merge(kw_store *into, const char *const *paths, int count, int64_t *dropped, kw_error *err);

/*
 * Fills an empty database with what the runtime needs: the winners and builds of the latest revision of `kernel`, or
 * of each kernel for NULL. Fails if any of it is damaged.
 */
kw_status kw_merge_deployable(kw_store *into, kw_store *from, const char *kernel, kw_error *err);

#endif
