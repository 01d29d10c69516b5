/* A plan tied to the functions of a loaded module, and the launches that it gives for a set of values. */
#ifndef KW_RUNTIME_PROGRAM_H
#define KW_RUNTIME_PROGRAM_H

#include "core/plan.h"
#include "runtime/fit.h"
#include "runtime/work.h"

/* Everything that a plan can refer to. */
typedef struct kw_frame {
    uint64_t args[KW_MAX_ARGS]; /* a tensor's address or a scalar's bits; 0 for an absent one */
    uint64_t workspace;
    uint64_t workspace_bytes;
    int64_t symbols[KW_MAX_SYMBOLS];
} kw_frame;

typedef struct kw_variable {
    CUdeviceptr address;
    size_t bytes;
} kw_variable;

/*
 * A step in the form that is quickest to launch from. Its parameters go to the driver as one buffer, laid out as the
 * function has them. In a plain step, each is one value of 4 or 8 bytes, and most words are a copy from the frame.
 */
typedef struct kw_recipe {
    kw_launch launch; /* all but the parameters, the grid's varying axes, and shared memory that varies */
    int varying_axes; /* those up to the last that is not a valid constant */
    bool is_plain;
    bool is_rare;                    /* it has constants, or limits to check at each launch */
    size_t bytes;                    /* of the buffer */
    uint64_t computed;               /* if plain: a bit for each parameter that is not such a copy */
    uint8_t sources[KW_MAX_PARAMS];  /* and for each word of the buffer, a word of the frame */
    uint16_t offsets[KW_MAX_PARAMS]; /* for each parameter, its place in the buffer */
    kw_limits limits;
    kw_variable variables[KW_MAX_CONSTANTS];
} kw_recipe;

typedef struct kw_program {
    kw_plan *plan;
    kw_work_size work_size; /* the most that one call adds */
    kw_recipe recipes[KW_MAX_STEPS];
    CUfunction functions[KW_MAX_STEPS];
} kw_program;

/* Finishes loading the functions, and checks that they match the plan and fit the device. Needs a current context. */
kw_status kw_program_open(CUmodule module, json_t *plan, const kw_signature *signature, kw_program *out, kw_error *err);
void kw_program_close(kw_program *program);

/* Whether the device has the shared memory and the resident blocks that the launches need at these values. */
kw_status kw_program_fits(const kw_program *program, const int64_t *values, kw_error *err);

/* Evaluates the plan, and adds it to `work`. A launch with an empty grid is left out. Needs the program's context. */
kw_status kw_program_prepare(const kw_program *program, const kw_frame *frame, kw_work *work, kw_error *err);

/* Prepares and launches. */
kw_status kw_program_run(const kw_program *program, const kw_frame *frame, CUstream stream, kw_error *err);

#endif
