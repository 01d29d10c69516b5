/* The worker's context, its guarded buffers, and the tuner's own kernels (templates/tuner/helpers.cu). */
#ifndef KW_TUNER_WORKER_GPU_H
#define KW_TUNER_WORKER_GPU_H

#include "core/dtype.h"
#include "runtime/driver.h"
#include "templates/tuner/helpers.h"

enum {
    KW_GUARD_BYTES = 4096
};

typedef struct kw_gpu {
    kw_device device;
    CUdevice handle;
    CUstream stream; /* all work goes here */
    CUmodule helpers;
    CUfunction fill, digest, compare, detail, read, empty;
    CUdeviceptr scratch;
} kw_gpu;

/* `bytes` of data at `data`, between two guards of a known pattern. {0} is no buffer. */
typedef struct kw_buffer {
    CUdeviceptr data;
    size_t bytes;
} kw_buffer;

kw_status kw_gpu_open(int ordinal, const void *helpers_cubin, kw_gpu *out, kw_error *err);
void kw_gpu_close(kw_gpu *gpu);

/* Waits for the stream. A fault of any kernel before shows here. */
kw_status kw_gpu_wait(const kw_gpu *gpu, kw_error *err);

/* These two wait. */
kw_status kw_gpu_download(const kw_gpu *gpu, void *to, CUdeviceptr from, size_t bytes, kw_error *err);
kw_status kw_gpu_upload(const kw_gpu *gpu, CUdeviceptr to, const void *from, size_t bytes, kw_error *err);

/* Running out of memory is KW_ERROR_SYSTEM. */
kw_status kw_buffer_allocate(const kw_gpu *gpu, size_t bytes, kw_buffer *out, kw_error *err);
void kw_buffer_free(kw_buffer *buffer);
kw_status kw_buffer_set(const kw_gpu *gpu, const kw_buffer *buffer, unsigned char byte, kw_error *err);
kw_status kw_buffer_copy(const kw_gpu *gpu, const kw_buffer *to, const kw_buffer *from, kw_error *err);
kw_status kw_buffer_fill(const kw_gpu *gpu, const kw_buffer *buffer, const kw_dtype *type, uint64_t seed,
                         kw_error *err);

/* A hash of the data and of both guards. */
kw_status kw_buffer_digest(const kw_gpu *gpu, const kw_buffer *buffer, uint64_t *out, kw_error *err);

/* *side is "before" or "after" for a guard that was written, and otherwise NULL. */
kw_status kw_buffer_check_guards(const kw_gpu *gpu, const kw_buffer *buffer, const char **side, kw_error *err);

kw_element kw_element_of(const kw_dtype *type);
kw_status kw_gpu_compare(const kw_gpu *gpu, CUdeviceptr got, CUdeviceptr want, kw_comparison how, kw_verdict *out,
                         kw_error *err);

/* The probes: a kernel that does nothing, and one that only reads. */
kw_status kw_gpu_launch_empty(const kw_gpu *gpu, kw_error *err);
kw_status kw_gpu_launch_read(const kw_gpu *gpu, CUdeviceptr data, size_t bytes, kw_error *err);

#endif
