/* A plan tied to the functions of a loaded module, and the launches that it gives for a set of values. */
#ifndef KW_RUNTIME_PROGRAM_H
#define KW_RUNTIME_PROGRAM_H

#include "core/plan.h"
#include "runtime/driver.h"

#include <kernwright.h>

/* Everything that a plan can refer to. */
typedef struct kw_frame {
    uint64_t args[KW_MAX_ARGS]; /* a tensor's address or a scalar's bits; 0 for an absent one */
    uint64_t workspace;
    uint64_t workspace_bytes;
    int64_t symbols[KW_MAX_SYMBOLS];
} kw_frame;

/*
 * A step in the form that is quickest to launch from. Its parameters go to the driver as one buffer, laid out as the
 * function has them, and most words of that are a plain copy of a word of the frame.
 */
typedef struct kw_recipe {
    kw_launch launch;                /* all but the parameters and the grid's varying axes */
    int varying_axes;                /* those up to the last that is not a valid constant */
    size_t bytes;                    /* of the buffer */
    uint64_t computed;               /* a bit for each parameter that is not such a copy */
    uint8_t sources[KW_MAX_PARAMS];  /* for each word of the buffer, a word of the frame */
    uint16_t offsets[KW_MAX_PARAMS]; /* for each parameter, its place in the buffer */
} kw_recipe;

typedef struct kw_program {
    kw_plan *plan;
    CUfunction functions[KW_MAX_STEPS];
    kw_recipe recipes[KW_MAX_STEPS];
} kw_program;

/* A launch with its parameters in `buffer`; or, with no recipe, behind launch.params. */
typedef struct kw_ready {
    kw_launch launch;
    const kw_recipe *recipe;
    uint64_t buffer[KW_MAX_PARAMS];
} kw_ready;

/* What the driver takes as `extra` to pass that buffer. It must outlive the call that it is given to. */
#define KW_READY_EXTRA(ready)                                                                                          \
    ((void *[]){CU_LAUNCH_PARAM_BUFFER_POINTER, (void *)(ready)->buffer, CU_LAUNCH_PARAM_BUFFER_SIZE,                  \
                (void *)&(ready)->recipe->bytes, CU_LAUNCH_PARAM_END})

static inline bool kw_ready_is_packed(const kw_ready *ready)
{
    return ready->recipe && ready->recipe->bytes > 0;
}

/* Finishes loading the functions, and checks that they match the plan and fit the device. Needs a current context. */
kw_status kw_program_open(CUmodule module, json_t *plan, const kw_signature *signature, kw_program *out, kw_error *err);
void kw_program_close(kw_program *program);

/*
 * Checks that no function takes more parameters than the plan passes. A cubin's own plan had that checked when it was
 * compiled. This asks the driver for one too many, which compute-sanitizer reports as an error.
 */
kw_status kw_program_check_complete(const kw_program *program, kw_error *err);

/* Evaluates the plan into `out`, which has room for all its steps. A launch with an empty grid is left out. */
kw_status kw_program_prepare(const kw_program *program, const kw_frame *frame, kw_ready *out, int *count,
                             kw_error *err);

kw_status kw_ready_launch(const kw_ready *launches, size_t count, CUstream stream, kw_error *err);

/* Prepares and launches. */
kw_status kw_program_run(const kw_program *program, const kw_frame *frame, CUstream stream, kw_error *err);

/* A scalar as a kernel receives it. False when an integer does not fit its type; a u64 takes any 64 bits. */
bool kw_scalar_bits(const kw_dtype *type, int64_t integer, double real, uint64_t *out);

#endif
