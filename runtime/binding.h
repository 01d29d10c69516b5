/* Checking a caller's arguments against a signature. What does not change between launches is worked out once. */
#ifndef KW_RUNTIME_BINDING_H
#define KW_RUNTIME_BINDING_H

#include "core/shape.h"
#include "runtime/program.h"

enum {
    KW_MAX_SLOTS = KW_MAX_ARGS + KW_MAX_DIMS
};

/* A slot is an argument or a run-time dimension. Slot i is argument i, and slot KW_MAX_ARGS + i is dimension i. */
typedef struct kw_binding {
    const kw_signature *signature;
    kw_frame start;    /* compiled-in dimensions, scalars' defaults, and the strides of contiguous tensors */
    uint64_t required; /* a bit for each slot that must be given */
    uint64_t varying;  /* a bit for each tensor whose contiguous strides depend on a run-time dimension */
    int positional_count, named_count;
    uint8_t positional[KW_MAX_ARGS];
    uint8_t align_bytes[KW_MAX_ARGS], stride_unit[KW_MAX_ARGS]; /* 0 for a scalar */
    uint8_t named[KW_MAX_SLOTS]; /* every slot that this key takes; those that must be named come first */
    const char *names[KW_MAX_SLOTS];
} kw_binding;

void kw_binding_init(kw_binding *binding, const kw_signature *signature, const kw_shape *shape);

/* *empty says that the call has nothing to write. */
kw_status kw_binding_fill(const kw_binding *binding, const kw_call *call, kw_frame *frame, bool *empty, kw_error *err);

/* The run-time dimensions alone. */
kw_status kw_binding_fill_dims(const kw_binding *binding, const kw_call *call, kw_frame *frame, kw_error *err);

#endif
