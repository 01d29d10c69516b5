/* The kernels that a runtime knows: each from its script, or else as the database last stored it. */
#ifndef KW_RUNTIME_DEFINITIONS_H
#define KW_RUNTIME_DEFINITIONS_H

#include "runtime/maker.h"

/* It lasts as long as its runtime, and only `next` changes. */
typedef struct kw_definition {
    const kw_signature *signature;
    kw_hash revision;
    kw_text json;         /* for kw_runtime_signature */
    kw_maker *maker;      /* owns the signature, if there is a script */
    kw_signature *stored; /* owns it otherwise */
    bool is_built_in;
    struct kw_definition *next;
} kw_definition;

/* Reads a user's script or a stored revision again, since either may have changed. */
kw_status kw_definition_find(kw_runtime *runtime, const char *kernel, const kw_definition **out, kw_error *err);

/* What a name last meant, with no look at any file. NULL for a new name, and for a script's path. */
const kw_definition *kw_definition_recall(kw_runtime *runtime, const char *kernel);

void kw_definition_free(kw_definition *definition);

#endif
