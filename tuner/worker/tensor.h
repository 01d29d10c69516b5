/* One tensor of a workload, and copying it between its strides on the GPU and C order on the host. */
#ifndef KW_TUNER_WORKER_TENSOR_H
#define KW_TUNER_WORKER_TENSOR_H

#include "generator/comparison.h"
#include "runtime/program.h"
#include "tuner/worker/gpu.h"

/* The sizes are those of set 0. */
typedef struct kw_tensor_data {
    const kw_argument *arg; /* NULL for a scalar or an absent argument */
    const kw_dtype *type;
    int64_t extents[KW_MAX_RANK], strides[KW_MAX_RANK], elements;
    size_t bytes;
    size_t pitch;       /* between the other sets: enough for every batch */
    bool shared;        /* one copy serves every set */
    kw_buffer first;    /* set 0, on which results are checked */
    kw_buffer others;   /* sets 1 and up, end to end */
    kw_buffer expected; /* what the reference wrote */
    kw_buffer original; /* an inout argument before any kernel ran */
    kw_result_comparison comparison;
    kw_program check; /* its plan is NULL unless the script checks this result itself */
    uint64_t digest;  /* of an input's `first`, or of a result's `expected` */
} kw_tensor_data;

/* Appends the elements of one of the tensor's buffers to `out`. */
kw_status kw_tensor_download(const kw_gpu *gpu, const kw_tensor_data *tensor, const kw_buffer *buffer, kw_text *out,
                             kw_error *err);

/*
 * Writes every element of one of the tensor's buffers, and keeps the gaps between them. `packed` has `extents`, each 1
 * or more, and is cut or repeated along each axis.
 */
kw_status kw_tensor_upload(const kw_gpu *gpu, const kw_tensor_data *tensor, const kw_buffer *buffer, const void *packed,
                           const int64_t *extents, kw_error *err);

#endif
