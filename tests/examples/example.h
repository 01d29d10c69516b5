/* What the example programs share: stopping at an error, and moving data to and from the GPU. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include "host_attention.h"

#include <cuda.h>
#include <kernwright.h>
#include <stdio.h>

static kw_error error;

static inline void check(bool ok, const char *why)
{
    if (ok)
        return;
    fprintf(stderr, "%s\n", why);
    exit(1);
}

#define CUDA(call) check((call) == CUDA_SUCCESS, #call " failed")
#define KW(call) check((call) == KW_OK, error.message)

static inline void *allocate(size_t bytes)
{
    CUdeviceptr address;

    CUDA(cuMemAlloc(&address, bytes + 1));
    return (void *)address;
}

static inline void enter_gpu(void)
{
    CUcontext context;

    CUDA(cuInit(0));
    CUDA(cuDevicePrimaryCtxRetain(&context, 0));
    CUDA(cuCtxPushCurrent(context));
}

static inline void *upload(void *device, const void *host, size_t bytes)
{
    CUDA(cuMemcpyHtoDAsync((CUdeviceptr)device, host, bytes, NULL));
    CUDA(cuStreamSynchronize(NULL));
    return device;
}

static inline void download(void *host, const void *device, size_t bytes)
{
    CUDA(cuMemcpyDtoHAsync(host, (CUdeviceptr)device, bytes, NULL));
    CUDA(cuStreamSynchronize(NULL));
}

/* Fills `host` with random bf16 values, and returns them on the GPU. */
static inline uint16_t *make_tensor(float *host, size_t count, uint64_t seed)
{
    uint16_t *narrow = malloc(count * sizeof *narrow), *device = allocate(count * sizeof *narrow);

    check(narrow != NULL, "out of memory");
    for (size_t i = 0; i < count; i++)
        host[i] = from_bf16(narrow[i] = to_bf16(random_normal(&seed)));
    upload(device, narrow, count * sizeof *narrow);
    free(narrow);
    return device;
}

#endif
