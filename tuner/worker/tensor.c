#include "tuner/worker/tensor.h"

#include <stdlib.h>
#include <string.h>

/* Elements that follow one another both on the GPU and on the host. All three are in bytes. */
typedef struct run {
    size_t strided_at, packed_at, size;
} run;

/* The run that starts at an element, counted in C order, where the host's array has `extents`. */
static run run_from(const kw_tensor_data *tensor, const int64_t *extents, int64_t element)
{
    int64_t strided = 0, packed = 0, packed_step = 1, length = 1;
    const size_t bytes = (size_t)tensor->type->bytes;

    for (int last = tensor->arg->rank - 1, axis = last; axis >= 0; element /= tensor->extents[axis--]) {
        int64_t index = element % tensor->extents[axis], repeated = index % extents[axis];
        int64_t left = tensor->extents[axis] - index, packed_left = extents[axis] - repeated;
        if (axis == last && tensor->strides[axis] == 1)
            length = left < packed_left ? left : packed_left;
        strided += index * tensor->strides[axis];
        packed += repeated * packed_step;
        packed_step *= extents[axis];
    }
    return (run){(size_t)strided * bytes, (size_t)packed * bytes, (size_t)length * bytes};
}

static bool has_gaps(const kw_tensor_data *tensor)
{
    return tensor->bytes != (size_t)tensor->elements * (size_t)tensor->type->bytes;
}

kw_status kw_tensor_download(const kw_gpu *gpu, const kw_tensor_data *tensor, const kw_buffer *buffer, kw_text *out,
                             kw_error *err)
{
    if (tensor->elements == 0)
        return KW_OK;
    char *packed = kw_text_grow(out, (size_t)tensor->elements * (size_t)tensor->type->bytes);
    if (packed && !has_gaps(tensor))
        return kw_gpu_download(gpu, packed, buffer->data, tensor->bytes, err);

    char *strided = packed ? malloc(tensor->bytes) : NULL;
    kw_status status = strided ? kw_gpu_download(gpu, strided, buffer->data, tensor->bytes, err) : kw_fail_memory(err);
    for (int64_t element = 0; status == KW_OK && element < tensor->elements;) {
        const run next = run_from(tensor, tensor->extents, element);
        memcpy(packed + next.packed_at, strided + next.strided_at, next.size);
        element += (int64_t)next.size / tensor->type->bytes;
    }
    free(strided);
    return status;
}

kw_status kw_tensor_upload(const kw_gpu *gpu, const kw_tensor_data *tensor, const kw_buffer *buffer, const void *packed,
                           const int64_t *extents, kw_error *err)
{
    if (tensor->elements == 0)
        return KW_OK;
    if (!has_gaps(tensor) && memcmp(extents, tensor->extents, (size_t)tensor->arg->rank * sizeof *extents) == 0)
        return kw_gpu_upload(gpu, buffer->data, packed, tensor->bytes, err);

    char *strided = malloc(tensor->bytes);
    kw_status status = strided ? KW_OK : kw_fail_memory(err);
    if (status == KW_OK && has_gaps(tensor))
        status = kw_gpu_download(gpu, strided, buffer->data, tensor->bytes, err);
    for (int64_t element = 0; status == KW_OK && element < tensor->elements;) {
        const run next = run_from(tensor, extents, element);
        memcpy(strided + next.strided_at, (const char *)packed + next.packed_at, next.size);
        element += (int64_t)next.size / tensor->type->bytes;
    }
    if (status == KW_OK)
        status = kw_gpu_upload(gpu, buffer->data, strided, tensor->bytes, err);
    free(strided);
    return status;
}
