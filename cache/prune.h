/* How much a database holds, and making that less. */
#ifndef KW_CACHE_PRUNE_H
#define KW_CACHE_PRUNE_H

#include "cache/store.h"

/* {winners, builds, runs, trials, cubins, bytes} */
kw_status kw_store_count(kw_store *store, json_t **out, kw_error *err);

/*
 * Keeps winners, the finals that chose them, builds, refutations, and the unfinished runs of the past week, which a
 * tuner may be writing or about to resume. Drops the rest, and gives the space back.
 */
kw_status kw_store_prune(kw_store *store, kw_error *err);

#endif
