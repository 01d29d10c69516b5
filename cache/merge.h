/*
 * Combining databases. Where both have the same thing, a sound row stays before a damaged one. Then:
 *
 *   a winner   a checked one before an unchecked one, and then the faster
 *   a build    the later
 *   a run      has all of its trials
 *   a kernel   has both revisions, and the one that was stored last is its latest
 */
#ifndef KW_CACHE_MERGE_H
#define KW_CACHE_MERGE_H

#include "cache/store.h"

/* What a merge did not take as it was. Starts as {0}; free `damaged_keys`. */
typedef struct kw_merge_losses {
    int refuted;          /* winners that are left out because a trial found their code wrong */
    int damaged;          /* incoming winners and builds that gave way to any sound one */
    kw_text damaged_keys; /* the first few of those */
} kw_merge_losses;

/* Adds all of the files in one transaction. */
kw_status kw_merge(kw_store *into, const char *const *paths, int count, kw_merge_losses *losses, kw_error *err);

/*
 * A scratch database with what choosing needs: the winners, builds and refutations of `kernel`, or of all kernels for
 * NULL, under every revision.
 */
kw_status kw_merge_draw(kw_store *from, const char *kernel, kw_store **out, kw_error *err);

#endif
