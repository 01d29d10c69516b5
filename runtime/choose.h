/* Which stored variant a key resolves to. Needs no GPU, so that `autotune show` can explain it anywhere. */
#ifndef KW_RUNTIME_CHOOSE_H
#define KW_RUNTIME_CHOOSE_H

#include "cache/entries.h"

#include <kernwright.h>

#define KW_BORROWED_WORKSPACE_BYTES (UINT64_C(1) << 30)

typedef struct kw_choice {
    kw_origin origin;
    json_t *entry; /* as in cache/entries.h; for a compiled variant, only its variant */
    kw_cubin cubin;
    kw_text passed_over;
} kw_choice;

typedef struct kw_wish {
    kw_key key;
    const kw_device *device;
    const char *profile;
    unsigned forbid;
    bool can_compile; /* the caller will, if nothing stored does */
    uint64_t max_borrowed_workspace_bytes;
    kw_status (*accept)(void *user, const kw_choice *choice, kw_error *err); /* may be NULL; a failure passes it over */
    void *user;
} kw_wish;

/* KW_ERROR_NOT_FOUND when nothing stored will do. Free `out` whatever the result. */
kw_status kw_choose(kw_store *store, const kw_wish *wish, kw_choice *out, kw_error *err);
void kw_choice_free(kw_choice *choice);

const char *kw_origin_name(kw_origin origin);

#endif
