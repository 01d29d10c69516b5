/* The order in which entries may serve a key. It is the table in docs/c-api.md, which runtime/choose.c walks. */
#ifndef KW_RUNTIME_RANK_H
#define KW_RUNTIME_RANK_H

#include "runtime/choose.h"

typedef enum kw_tier {
    KW_TIER_WINNER,  /* the key's own, on this model of GPU */
    KW_TIER_UNTIMED, /* the key's build, or its winner on another model */
    KW_TIER_HINT,    /* the key's shipped winner, or its winner here that cannot be loaded, to compile */
    KW_TIER_NEAR,    /* a near bucket's winner, stored or shipped */
    KW_TIER_FAR,     /* any other bucket's stored winner */
    KW_TIER_SEARCH   /* any winner of the kernel, for a search to start from */
} kw_tier;

typedef struct kw_candidate {
    const kw_entry *entry;
    kw_shape shape; /* the largest under its key */
    double rank;    /* lower is better */
    size_t place;   /* in the lists that it came from, which settles a tie */
} kw_candidate;

typedef struct kw_ranking {
    kw_candidate *items;
    size_t count;
} kw_ranking;

/* The entries that belong in a tier, best first. Either list may be NULL. Free `out->items` whatever the result. */
kw_status kw_rank(const kw_wish *wish, kw_tier tier, const kw_entries *stored, const kw_entries *shipped,
                  kw_ranking *out, kw_error *err);

/* Whether the entry's own cubin is for the wish's revision. */
bool kw_entry_is_current(const kw_entry *entry, const kw_wish *wish);

#endif
