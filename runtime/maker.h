/* What a kernel's script and a compiler add to choosing. runtime/jit/ has the one kind. Safe from any thread. */
#ifndef KW_RUNTIME_MAKER_H
#define KW_RUNTIME_MAKER_H

#include "runtime/choose.h"

/* An inherited entry whose variant still gives the same machine code. */
typedef struct kw_carried {
    json_t *variant;
    kw_cubin cubin;
    bool is_unchecked; /* a winner that passed other checks than this revision's */
} kw_carried;

struct kw_maker {
    const kw_signature *signature;
    kw_hash revision;
    kw_entries shipped;

    /* The variant nearest to `hint` that the script allows; for NULL, nearest to its default and not in `avoided`. */
    kw_status (*adapt)(kw_maker *maker, const kw_wish *wish, const json_t *hint, const json_t *avoided, json_t **out,
                       kw_error *err);

    /* The default variant with the settings that the wish names. */
    kw_status (*find_named)(kw_maker *maker, const kw_wish *wish, json_t **out, kw_error *err);

    /* Whether the script gives no reason to think that the winner of another bucket is slow in the wish's. */
    bool (*can_borrow)(kw_maker *maker, const kw_wish *wish, const json_t *winner, const kw_shape *its_shape);

    /* Compiles a variant, unless this process or the database has its cubin. */
    kw_status (*compile)(kw_maker *maker, const kw_wish *wish, const json_t *variant, kw_cubin *out, kw_error *err);

    /* Carries one of the key's inherited entries over, in the database too if it can. False if its code has changed. */
    bool (*carry)(kw_maker *maker, const kw_wish *wish, const kw_entry *entry, kw_carried *out);

    void (*close)(kw_maker *maker);
};

/* Whether this is libkernwright, which links runtime/jit/, or libkernwright_rt, which links runtime/no_jit/. */
extern const bool kw_can_compile;

/*
 * Opens a built-in kernel or a script. KW_ERROR_NOT_FOUND means that there is none, and only the database can know the
 * name. A built-in one cannot change while the process runs.
 */
kw_status kw_maker_open(const char *kernel, kw_maker **out, bool *is_built_in, kw_error *err);

#endif
