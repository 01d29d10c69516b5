#include "runtime/work.h"

#include "core/plan.h"

#include <string.h>

__attribute__((noinline)) void kw_ready_point(const kw_ready *ready, void **params)
{
    for (int i = 0; i < ready->launch.param_count; i++)
        params[i] = ready->buffer + ready->offsets[i];
}

/* The driver's two ways to take parameters. One of them is set. */
typedef struct parameters {
    void **pointers, **extra;
    void *room[KW_MAX_PARAMS];
} parameters;

/* One buffer is quicker, but the driver refuses to capture a cooperative launch that has one. */
static inline void hand_over(const kw_ready *ready, parameters *out)
{
    out->pointers = ready->launch.params;
    out->extra = NULL;
    if (ready->buffer_bytes == 0)
        return;
    if (ready->launch.cooperative) {
        kw_ready_point(ready, out->room);
        out->pointers = out->room;
        return;
    }
    out->extra = out->room;
    out->room[0] = CU_LAUNCH_PARAM_BUFFER_POINTER;
    out->room[1] = ready->buffer;
    out->room[2] = CU_LAUNCH_PARAM_BUFFER_SIZE;
    out->room[3] = (void *)&ready->buffer_bytes;
    out->room[4] = CU_LAUNCH_PARAM_END;
}

__attribute__((always_inline)) static inline CUresult launch_kernel(const kw_ready *ready, CUstream stream)
{
    const kw_launch *launch = &ready->launch;
    CUlaunchAttribute attributes[3];
    unsigned count = 0;
    parameters given;

    hand_over(ready, &given);
    if (launch->dependent) {
        attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
        attributes[count++].value.programmaticStreamSerializationAllowed = 1;
    }
    if (launch->cooperative) {
        attributes[count].id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
        attributes[count++].value.cooperative = 1;
    }
    if ((launch->cluster[0] | launch->cluster[1] | launch->cluster[2]) > 1) {
        attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
        attributes[count].value.clusterDim.x = launch->cluster[0];
        attributes[count].value.clusterDim.y = launch->cluster[1];
        attributes[count++].value.clusterDim.z = launch->cluster[2];
    }
    const CUlaunchConfig config = {
        launch->grid[0],  launch->grid[1],    launch->grid[2], launch->block[0], launch->block[1],
        launch->block[2], launch->smem_bytes, stream,          attributes,       count};
    return kw_cu.LaunchKernelEx(&config, launch->function, given.pointers, given.extra);
}

__attribute__((noinline)) static kw_status start_transfer(const kw_transfer *transfer, CUstream stream, kw_error *err)
{
    CUdeviceptr to = (uintptr_t)transfer->to;

    if (transfer->from)
        return kw_cuda(kw_cu.MemcpyDtoDAsync(to, (uintptr_t)transfer->from, transfer->bytes, stream),
                       "copy an argument to constant memory", err);
    return kw_cuda(kw_cu.MemsetD32Async(to, transfer->word, transfer->bytes / sizeof transfer->word, stream),
                   "set GPU memory", err);
}

kw_status kw_ready_launch(const kw_ready *items, size_t count, CUstream stream, kw_error *err)
{
    for (const kw_ready *ready = items; ready < items + count; ready++) {
        if (ready->launch.function)
            KW_TRY(kw_cuda(launch_kernel(ready, stream), "launch the kernel", err));
        else
            KW_TRY(start_transfer(&ready->launch.transfer, stream, err));
    }
    return KW_OK;
}

/* A node's kind, its attributes and its edge to the one before are fixed when it is made. */
bool kw_ready_is_like(const kw_ready *held, const kw_ready *wanted)
{
    const kw_launch *a = &held->launch, *b = &wanted->launch;

    return a->function == b->function && a->dependent == b->dependent && a->cooperative == b->cooperative &&
           !a->transfer.from == !b->transfer.from && memcmp(a->cluster, b->cluster, sizeof a->cluster) == 0;
}

/* For two that are alike, whose buffers therefore have one layout. */
bool kw_ready_is_same(const kw_ready *held, const kw_ready *wanted)
{
    const kw_launch *a = &held->launch, *b = &wanted->launch;

    if (!a->function)
        return a->transfer.to == b->transfer.to && a->transfer.from == b->transfer.from &&
               a->transfer.bytes == b->transfer.bytes && a->transfer.word == b->transfer.word;
    return memcmp(a->grid, b->grid, sizeof a->grid) == 0 && memcmp(a->block, b->block, sizeof a->block) == 0 &&
           a->smem_bytes == b->smem_bytes && memcmp(held->buffer, wanted->buffer, wanted->buffer_bytes) == 0;
}

static CUresult update_transfer(const kw_transfer *transfer, CUgraphExec executable, CUgraphNode node,
                                CUcontext context)
{
    if (!transfer->from) {
        const CUDA_MEMSET_NODE_PARAMS set = {
            .dst = (uintptr_t)transfer->to,
            .value = transfer->word,
            .elementSize = sizeof transfer->word,
            .width = transfer->bytes / sizeof transfer->word,
            .height = 1,
        };
        return kw_cu.GraphExecMemsetNodeSetParams(executable, node, &set, context);
    }
    const CUDA_MEMCPY3D copy = {
        .srcMemoryType = CU_MEMORYTYPE_DEVICE,
        .srcDevice = (uintptr_t)transfer->from,
        .dstMemoryType = CU_MEMORYTYPE_DEVICE,
        .dstDevice = (uintptr_t)transfer->to,
        .WidthInBytes = transfer->bytes,
        .Height = 1,
        .Depth = 1,
    };
    return kw_cu.GraphExecMemcpyNodeSetParams(executable, node, &copy, context);
}

CUresult kw_ready_update_node(const kw_ready *wanted, CUgraphExec executable, CUgraphNode node, CUcontext context)
{
    const kw_launch *launch = &wanted->launch;
    parameters given;

    if (!launch->function)
        return update_transfer(&launch->transfer, executable, node, context);
    hand_over(wanted, &given);
    const CUDA_KERNEL_NODE_PARAMS params = {
        .func = launch->function,
        .gridDimX = launch->grid[0],
        .gridDimY = launch->grid[1],
        .gridDimZ = launch->grid[2],
        .blockDimX = launch->block[0],
        .blockDimY = launch->block[1],
        .blockDimZ = launch->block[2],
        .sharedMemBytes = launch->smem_bytes,
        .kernelParams = given.pointers,
        .extra = given.extra,
    };
    return kw_cu.GraphExecKernelNodeSetParams(executable, node, &params);
}
