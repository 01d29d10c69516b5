/* A resolved key, loaded in one context. Nothing in it changes afterwards, so launches need no lock. */
#ifndef KW_RUNTIME_KERNEL_H
#define KW_RUNTIME_KERNEL_H

#include "runtime/binding.h"
#include "runtime/choose.h"

struct kw_kernel {
    CUcontext context;
    kw_program program;
    kw_binding binding;
    kw_kernel_info info;

    CUmodule module;
    kw_hash identity; /* of the context, the cubin and everything in `info` */
    json_t *strings;  /* owns those of `info` */
    kw_kernel *next;  /* in its runtime's list */
};

/* Two resolutions with one identity can share a handle. */
kw_status kw_kernel_identify(const kw_key *key, const kw_choice *choice, kw_hash *out, kw_error *err);

/* Loads the choice into the current context. The key's signature and revision must outlive the kernel. */
kw_status kw_kernel_load(const kw_key *key, const kw_choice *choice, kw_kernel **out, kw_error *err);
void kw_kernel_unload(kw_kernel *kernel);

/* Checks a call, and adds its launches to `work`. Needs the kernel's context. */
kw_status kw_call_prepare(const kw_call *call, kw_work *work, kw_error *err);

#endif
