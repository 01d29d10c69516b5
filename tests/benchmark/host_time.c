/*
 * The host's time to open a database and resolve a tuned key, and to launch beside the same raw driver launches.
 *
 *     autotune --shape tokens=8 && host_time [TOKENS]
 */
#include "core/clock.h"

#include <cuda.h>
#include <kernwright.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    HEADS = 16,
    TOPK = 2048,
    CALLS = 100, /* in a batch: too few to fill the stream's queue, which would make the host wait */
    BATCHES = 301,
    OPENINGS = 21
};

static kw_error error;

static void check(int failure, const char *why)
{
    if (!failure)
        return;
    fprintf(stderr, "host_time: %s\n", why);
    exit(1);
}

#define CUDA(call) check(call, #call " failed")
#define KW(call) check(call, error.message)

/* A launch as a caller would keep it, ready for the driver. */
typedef struct raw_launch {
    CUfunction function;
    CUlaunchConfig config;
    CUlaunchAttribute attributes[2];
    _Alignas(8) char buffer[512];
    size_t bytes;
    void *params[64], *extra[5]; /* the driver's two ways to take them */
} raw_launch;

static raw_launch raw[8];
static int raw_count;

static void keep(void *stream, const kw_launch *launch)
{
    raw_launch *kept = &raw[raw_count++];
    unsigned count = 0;

    if (launch->dependent)
        kept->attributes[count++] = (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                                        .value.programmaticStreamSerializationAllowed = 1};
    if (launch->cluster[0] > 1)
        kept->attributes[count++] = (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                                        .value.clusterDim = {launch->cluster[0], 1, 1}};
    kept->function = launch->function;
    kept->config =
        (CUlaunchConfig){launch->grid[0],  launch->grid[1],    launch->grid[2], launch->block[0], launch->block[1],
                         launch->block[2], launch->smem_bytes, stream,          kept->attributes, count};
    for (int i = 0; i < launch->param_count; i++) {
        size_t offset, bytes;
        CUDA(cuFuncGetParamInfo(launch->function, (size_t)i, &offset, &bytes));
        kept->params[i] = memcpy(kept->buffer + offset, launch->params[i], bytes);
        kept->bytes = offset + bytes;
    }
    void *const extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, kept->buffer, CU_LAUNCH_PARAM_BUFFER_SIZE, &kept->bytes,
                           CU_LAUNCH_PARAM_END};
    memcpy(kept->extra, extra, sizeof extra);
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}

static void *allocate(size_t bytes)
{
    CUdeviceptr address;

    CUDA(cuMemAlloc(&address, bytes + 1));
    CUDA(cuMemsetD8Async(address, 0, bytes, NULL));
    return (void *)address;
}

static const kw_kernel *time_opening(const char *shape, kw_runtime **runtime)
{
    const kw_resolve_options tuned_only = {.size = sizeof tuned_only, .forbid = KW_FALLBACKS};
    const kw_kernel *kernel = NULL;
    double ms[OPENINGS];

    for (int i = 0; i < OPENINGS; i++) {
        kw_runtime_close(*runtime);
        double start = kw_clock_seconds();
        KW(kw_runtime_open(NULL, runtime, &error));
        KW(kw_kernel_resolve(*runtime, "sparse_attention", shape, &tuned_only, &kernel, &error));
        ms[i] = 1e3 * (kw_clock_seconds() - start);
    }
    printf("open and resolve: %.2f ms the first time", ms[0]);
    printf(", median %.2f ms\n", median(ms, OPENINGS));
    return kernel;
}

static double time_batch(const kw_call *call, bool packed, CUstream stream)
{
    CUDA(cuStreamSynchronize(stream));
    double start = kw_clock_seconds();
    for (int i = 0; i < CALLS; i++) {
        if (call)
            KW(kw_call_launch(call, stream, &error));
        for (int j = 0; !call && j < raw_count; j++)
            CUDA(cuLaunchKernelEx(&raw[j].config, raw[j].function, packed ? NULL : raw[j].params,
                                  packed ? raw[j].extra : NULL));
    }
    return 1e6 * (kw_clock_seconds() - start) / CALLS;
}

int main(int argc, char **argv)
{
    const char *shape = argc > 1 ? argv[1] : "8";
    size_t tokens = strtoul(shape, NULL, 10), rows = tokens * HEADS;
    static double ours[BATCHES], theirs[2][BATCHES];
    kw_runtime *runtime = NULL;
    CUcontext context;
    CUstream stream;

    CUDA(cuInit(0));
    CUDA(cuDevicePrimaryCtxRetain(&context, 0));
    CUDA(cuCtxPushCurrent(context));
    CUDA(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    const kw_arg args[] = {
        kw_tensor(allocate(rows * 1024)),
        kw_tensor(allocate(rows * 128)),
        kw_tensor(allocate(64 * 1024)),
        kw_tensor(allocate(64 * 128)),
        kw_tensor(allocate(tokens * TOPK * 4)),
        kw_float(0.1),
        kw_tensor(allocate(rows * 1024)),
        kw_tensor(allocate(rows * 4)),
        kw_named("tokens", kw_int((int64_t)tokens)),
        kw_named("pages", kw_int(1)),
    };
    kw_call call = {.kernel = time_opening(shape, &runtime), .args = args, .arg_count = sizeof args / sizeof *args};
    KW(kw_call_workspace_bytes(&call, &call.workspace_bytes, &error));
    call.workspace = allocate(call.workspace_bytes);
    KW(kw_call_expand(&call, keep, stream, &error));

    for (int i = 0; i < BATCHES; i++) {
        ours[i] = time_batch(&call, false, stream);
        for (int packed = 0; packed < 2; packed++)
            theirs[packed][i] = time_batch(NULL, packed, stream);
    }
    double our_us = median(ours, BATCHES);
    printf("a call of %d launches: %.3f us\n", raw_count, our_us);
    for (int packed = 0; packed < 2; packed++) {
        double raw_us = median(theirs[packed], BATCHES);
        printf("  raw, parameters %s: %.3f us, ratio %.3f\n", packed ? "packed" : "as pointers", raw_us,
               our_us / raw_us);
    }
    CUDA(cuStreamSynchronize(stream));
    kw_runtime_close(runtime);
    return 0;
}
