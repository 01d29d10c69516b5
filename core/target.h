/* What code is compiled for, and the GPU that it is timed on. */
#ifndef KW_CORE_TARGET_H
#define KW_CORE_TARGET_H

#include "core/error.h"

#include <stdbool.h>

#define KW_DEFAULT_ARCH "sm_90a"

typedef struct kw_target {
    char arch[16];  /* "sm_90a" */
    int sm;         /* 90 */
    int smem_bytes; /* the most that one block can have */
    int sm_count;   /* the device's own, or that of a typical GPU of this architecture */
} kw_target;

/* Timings belong to a name and a multiprocessor count, which tell a whole GPU from a slice of one. */
typedef struct kw_device {
    char name[128];
    kw_target target;
    int l2_bytes;
    int threads_per_sm;
} kw_device;

/* A target for compiling without its GPU. */
kw_status kw_target_parse(const char *arch, kw_target *out, kw_error *err);

/* The architecture's name for a compute capability: from 9.0 on, the one with that GPU's own instructions. */
void kw_target_name(int sm, char arch[16]);

/* The compute capability in an architecture's name, such as 90 in "sm_90a", or 0. */
int kw_target_sm(const char *arch);

/* Whether a GPU runs the code of a plain architecture, which is one with no letter after its number. */
bool kw_target_runs_plain(int gpu_sm, int code_sm);

/* Whether a cubin compiled for `arch` runs on the target. */
bool kw_target_runs(const kw_target *target, const char *arch);

#endif
