/* The tensors that variants run on: inputs, the reference's results, and further sets to rotate through. */
#ifndef KW_TUNER_WORKER_WORKLOAD_H
#define KW_TUNER_WORKER_WORKLOAD_H

#include "tuner/worker/protocol.h"
#include "tuner/worker/tensor.h"

enum {
    KW_MAX_SETS = 128
};

typedef struct kw_workload {
    const kw_gpu *gpu;
    kw_order order; /* that made it; owns the given values and the plans */
    kw_signature *signature;
    CUmodule support;
    kw_program generator; /* its plan is NULL when the random fill is all there is */
    kw_frame frame;       /* scalars, and the symbols of set 0 */
    int batch_count;      /* 1 or more. Set n is of batch n % batch_count */
    kw_shape batch_symbols[KW_MAX_BATCHES];
    bool has_callers_reference;
    kw_tensor_data tensors[KW_MAX_ARGS];
    kw_buffer workspace;
    kw_buffer check_workspace; /* apart, so that a check leaves a variant's leftovers and guards as they were */
    int set_count;
} kw_workload;

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define KW_FOR_EACH_TENSOR(tensor, workload)                                                                           \
    for (kw_tensor_data *tensor = (workload)->tensors; tensor < (workload)->tensors + KW_MAX_ARGS; tensor++)           \
        if (tensor->arg)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Takes over the order. Makes set 0, and runs the reference on it. Close `out` after a failure too. */
kw_status kw_workload_open(const kw_gpu *gpu, kw_order *order, kw_workload *out, kw_error *err);
void kw_workload_close(kw_workload *workload);

/*
 * Makes about `wanted` sets in all, as memory allows, and equally many for each batch. Only the first call that asks
 * for several has an effect.
 */
kw_status kw_workload_rotate(kw_workload *workload, int wanted, kw_error *err);

/* Gives the workspace exactly the size that the program needs for set 0, so that its guards are tight. */
kw_status kw_workload_fit_workspace(kw_workload *workload, const kw_program *program, kw_error *err);

/* The same for whichever batch needs most. */
kw_status kw_workload_fit_workspace_to_all(kw_workload *workload, const kw_program *program, kw_error *err);

/* One set's frame, with the present workspace. */
kw_frame kw_workload_frame(const kw_workload *workload, int set);

/* Set 0 of an integer tensor, as 64-bit values in C order. */
kw_status kw_workload_read(const kw_workload *workload, const kw_tensor_data *tensor, kw_text *out, kw_error *err);

#endif
