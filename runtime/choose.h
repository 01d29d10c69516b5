/* Which variant a key resolves to. Needs no GPU, so that `autotune show` can explain it anywhere. */
#ifndef KW_RUNTIME_CHOOSE_H
#define KW_RUNTIME_CHOOSE_H

#include "cache/entries.h"
#include "runtime/database.h"

#include <kernwright.h>

#define KW_BORROWED_WORKSPACE_BYTES (UINT64_C(1) << 30)
#define KW_NEAR_DOUBLINGS 1.001 /* the most that a near bucket is away */

typedef struct kw_maker kw_maker;

typedef struct kw_choice {
    kw_origin origin;
    kw_entry source; /* of the kind KW_ENTRY_NONE for the script's default; inherited, it is as it was stored */
    json_t *variant;
    bool is_other_key; /* the source is another bucket's */
    bool is_far;
    bool has_failed_to_compile; /* the script's default */
    kw_cubin cubin;             /* may be empty if the wish is `dry` */
    kw_text passed_over;
} kw_choice;

typedef struct kw_wish {
    kw_key key;
    const kw_device *device;
    bool is_as_driver_says; /* so the device's architecture may be one that NVRTC does not know */
    const char *profile;
    kw_database *database;
    kw_maker *maker; /* NULL where there is no script */
    unsigned forbid;
    const char *named; /* "k=v,...": the default variant with these settings, and no other; or NULL */
    uint64_t max_borrowed_workspace_bytes; /* 0 for the default */
    bool ignores_stored; /* chooses as if there were no winners and no builds, though it heeds refutations */
    bool dry;            /* compiles only if the choice depends on it */
    kw_status (*accept)(void *user, kw_choice *choice, kw_error *err); /* may be NULL; a failure passes it over */
    void *user;
} kw_wish;

/* KW_ERROR_NOT_FOUND when nothing will do. Free `out` whatever the result. */
kw_status kw_choose(const kw_wish *wish, kw_choice *out, kw_error *err);
void kw_choice_free(kw_choice *choice);

/* For a search: adds to an array the winners of any revision, profile and device, stored and shipped, nearest first. */
kw_status kw_choose_hints(const kw_wish *wish, size_t most_stored, size_t most_shipped, json_t *variants,
                          kw_error *err);

const char *kw_origin_name(kw_origin origin);

#endif
