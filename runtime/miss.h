/* What the two libraries do differently: runtime/jit/ is libkernwright's way, and runtime/no_jit/ the other's. */
#ifndef KW_RUNTIME_MISS_H
#define KW_RUNTIME_MISS_H

#include "runtime/choose.h"

struct kw_script;

extern const bool kw_miss_can_compile;

/* A kernel as the runtime knows it: from its script, or else as the database last stored it. */
typedef struct kw_definition {
    const kw_signature *signature;
    kw_hash revision;
    struct kw_script *script; /* owns the signature, if there is a script */
    kw_signature *stored;     /* owns it otherwise */
    bool is_built_in;         /* so it cannot change while the process runs */
} kw_definition;

/* Opens a script. KW_ERROR_NOT_FOUND means that there is none, and only the database can know the name. */
kw_status kw_miss_open_script(const char *kernel, kw_definition *out, kw_error *err);
void kw_miss_close_script(struct kw_script *script);

/* Fills in the entry of the variant to use when nothing stored will do. */
kw_status kw_miss_choose(kw_store *store, struct kw_script *script, const kw_wish *wish, kw_choice *choice,
                         kw_error *err);

/* Fills in that variant's cubin: compiles it, or finds it compiled. */
kw_status kw_miss_compile(kw_store *store, struct kw_script *script, const kw_wish *wish, kw_choice *choice,
                          kw_error *err);

#endif
