#include "runtime/fit.h"

#include <inttypes.h>
#include <string.h>

#define DOES_NOT_FIT "%s does not fit this GPU: "

enum {
    PORTABLE_CLUSTER_BLOCKS = 8
};

static uint64_t volume(const unsigned extents[3])
{
    return (uint64_t)extents[0] * extents[1] * extents[2];
}

static kw_status read_attribute(CUfunction function, CUfunction_attribute attribute, int *out, kw_error *err)
{
    return kw_cuda(kw_cu.FuncGetAttribute(out, attribute, function), "read the kernel's limits", err);
}

static kw_status check_threads(const kw_step *step, CUfunction function, kw_error *err)
{
    int most_threads, registers;

    KW_TRY(read_attribute(function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &most_threads, err));
    if (volume(step->block) <= (uint64_t)most_threads)
        return KW_OK;
    KW_TRY(read_attribute(function, CU_FUNC_ATTRIBUTE_NUM_REGS, &registers, err));
    return kw_fail(err, KW_ERROR_CUDA,
                   DOES_NOT_FIT "a block has %" PRIu64 " threads, and its %d registers a thread or its launch bounds "
                                "allow %d",
                   step->function, volume(step->block), registers, most_threads);
}

static kw_status report_shared_memory(const kw_step *step, CUfunction function, unsigned dynamic_bytes, kw_error *err)
{
    int static_bytes;
    CUdevice handle;
    kw_device device;

    KW_TRY(read_attribute(function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, &static_bytes, err));
    KW_TRY(kw_cuda(kw_cu.CtxGetDevice(&handle), "find the context's GPU", err));
    KW_TRY(kw_device_describe(handle, &device, err));
    return kw_fail(err, KW_ERROR_CUDA, DOES_NOT_FIT "a block needs %" PRIu64 " bytes of shared memory, and can have %d",
                   step->function, (uint64_t)static_bytes + dynamic_bytes, device.target.smem_bytes);
}

/* The limit belongs to the function, which several steps may launch. Static shared memory counts against it too. */
static kw_status reserve_shared_memory(const kw_plan *plan, const kw_step *step, CUfunction function, kw_error *err)
{
    unsigned bytes = 0;

    for (const kw_step *use = plan->steps; use < plan->steps + plan->step_count; use++)
        if (strcmp(use->function, step->function) == 0 && use->smem_bytes > bytes)
            bytes = use->smem_bytes;
    if (bytes == 0)
        return KW_OK;
    CUresult result = kw_cu.FuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)bytes);
    if (result == CUDA_ERROR_INVALID_VALUE)
        return report_shared_memory(step, function, bytes, err);
    return kw_cuda(result, "reserve the kernel's shared memory", err);
}

/* A cluster lives in one group of multiprocessors. Only the driver knows their sizes, which differ between models. */
static kw_status check_cluster(const kw_step *step, CUfunction function, kw_error *err)
{
    const unsigned *blocks = step->cluster, *threads = step->block;
    CUlaunchAttribute size = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                              .value.clusterDim = {blocks[0], blocks[1], blocks[2]}};
    const CUlaunchConfig one_cluster = {blocks[0],  blocks[1],        blocks[2], threads[0], threads[1],
                                        threads[2], step->smem_bytes, NULL,      &size,      1};
    int clusters = 0;

    if (volume(blocks) <= 1)
        return KW_OK;
    if (volume(blocks) > PORTABLE_CLUSTER_BLOCKS)
        KW_TRY(kw_cuda(kw_cu.FuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
                       "allow the kernel's cluster size", err));
    CUresult result = kw_cu.OccupancyMaxActiveClusters(&clusters, function, &one_cluster);
    if (result == CUDA_ERROR_INVALID_CLUSTER_SIZE || (result == CUDA_SUCCESS && clusters == 0))
        return kw_fail(err, KW_ERROR_CUDA, DOES_NOT_FIT "there is no room for a cluster of %" PRIu64 " such blocks",
                       step->function, volume(blocks));
    return kw_cuda(result, "ask whether the kernel's cluster fits", err);
}

kw_status kw_fit_step(const kw_plan *plan, const kw_step *step, CUfunction function, kw_error *err)
{
    KW_TRY(check_threads(step, function, err));
    KW_TRY(reserve_shared_memory(plan, step, function, err));
    return check_cluster(step, function, err);
}
