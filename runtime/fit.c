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

static kw_status read_device(CUdevice_attribute attribute, int *out, kw_error *err)
{
    CUdevice device;

    KW_TRY(kw_cuda(kw_cu.CtxGetDevice(&device), "find the context's GPU", err));
    return kw_cuda(kw_cu.DeviceGetAttribute(out, attribute, device), "read the GPU's limits", err);
}

/*
 * The limit belongs to the function, which several steps may launch. Static shared memory counts against it too.
 * Where the size varies, the function may have all there is.
 */
static kw_status reserve_shared_memory(const kw_plan *plan, const kw_step *step, CUfunction function, int *reserved,
                                       kw_error *err)
{
    int bytes = 0, static_bytes, device_bytes;
    bool varies = false;

    for (const kw_step *use = plan->steps; use < plan->steps + plan->step_count; use++) {
        if (strcmp(use->symbol, step->symbol) != 0)
            continue;
        if (use->smem_bytes.op != KW_OP_CONSTANT)
            varies = true;
        else if (use->smem_bytes.value > bytes)
            bytes = (int)use->smem_bytes.value;
    }
    if (bytes == 0 && !varies)
        return KW_OK;
    KW_TRY(read_attribute(function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, &static_bytes, err));
    KW_TRY(read_device(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &device_bytes, err));
    if (bytes > device_bytes - static_bytes)
        return kw_fail(err, KW_ERROR_CUDA,
                       DOES_NOT_FIT "a block needs %" PRId64 " bytes of shared memory, and can have %d", step->function,
                       (int64_t)static_bytes + bytes, device_bytes);
    *reserved = varies ? device_bytes - static_bytes : bytes;
    return kw_cuda(kw_cu.FuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, *reserved),
                   "reserve the kernel's shared memory", err);
}

/* A cluster lives in one group of multiprocessors. Only the driver knows their sizes, which differ between models. */
static CUresult count_clusters(const kw_launch *launch, int *out)
{
    const unsigned *blocks = launch->cluster, *threads = launch->block;
    CUlaunchAttribute size = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                              .value.clusterDim = {blocks[0], blocks[1], blocks[2]}};
    const CUlaunchConfig one_cluster = {blocks[0],  blocks[1],          blocks[2], threads[0], threads[1],
                                        threads[2], launch->smem_bytes, NULL,      &size,      1};

    return kw_cu.OccupancyMaxActiveClusters(out, launch->function, &one_cluster);
}

static kw_status check_cluster(const kw_step *step, const kw_launch *launch, kw_error *err)
{
    uint64_t blocks = volume(step->cluster);
    int clusters = 0;

    if (blocks <= 1)
        return KW_OK;
    if (blocks > PORTABLE_CLUSTER_BLOCKS)
        KW_TRY(kw_cuda(kw_cu.FuncSetAttribute(launch->function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
                       "allow the kernel's cluster size", err));
    CUresult result = count_clusters(launch, &clusters);
    if (result == CUDA_ERROR_INVALID_CLUSTER_SIZE || (result == CUDA_SUCCESS && clusters == 0))
        return kw_fail(err, KW_ERROR_CUDA, DOES_NOT_FIT "there is no room for a cluster of %" PRIu64 " such blocks",
                       step->function, blocks);
    return kw_cuda(result, "ask whether the kernel's cluster fits", err);
}

static kw_status count_resident_blocks(const kw_launch *launch, int sm_count, int64_t *out, kw_error *err)
{
    int64_t cluster_blocks = (int64_t)volume(launch->cluster);
    int count = 0;

    CUresult result = cluster_blocks > 1 ? count_clusters(launch, &count)
                                         : kw_cu.OccupancyMaxActiveBlocksPerMultiprocessor(&count, launch->function,
                                                                                           (int)volume(launch->block),
                                                                                           launch->smem_bytes);
    *out = count * (cluster_blocks > 1 ? cluster_blocks : sm_count);
    return kw_cuda(result, "ask how many of the kernel's blocks fit", err);
}

kw_status kw_fit_step(const kw_plan *plan, const kw_step *step, const kw_launch *launch, kw_limits *out, kw_error *err)
{
    *out = (kw_limits){0};
    KW_TRY(check_threads(step, launch->function, err));
    KW_TRY(reserve_shared_memory(plan, step, launch->function, &out->smem_bytes, err));
    KW_TRY(check_cluster(step, launch, err));
    if (!step->cooperative)
        return KW_OK;
    KW_TRY(read_device(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &out->sm_count, err));
    return count_resident_blocks(launch, out->sm_count, &out->resident_blocks, err);
}

kw_status kw_fit_launch(const kw_step *step, const kw_limits *limits, const int64_t *values, kw_launch *launch,
                        kw_error *err)
{
    int64_t bytes = kw_step_smem_bytes(step, values), resident = limits->resident_blocks;

    if (bytes < 0 || bytes > limits->smem_bytes)
        return kw_fail(err, KW_ERROR_INPUT,
                       DOES_NOT_FIT "at this shape a block needs %" PRId64
                                    " bytes of dynamic shared memory, and can have 0 to %d",
                       step->function, bytes, limits->smem_bytes);
    launch->smem_bytes = (unsigned)bytes;
    if (!step->cooperative)
        return KW_OK;
    if (step->smem_bytes.op != KW_OP_CONSTANT)
        KW_TRY(count_resident_blocks(launch, limits->sm_count, &resident, err));
    if (volume(launch->grid) > (uint64_t)resident)
        return kw_fail(err, KW_ERROR_INPUT,
                       DOES_NOT_FIT "a cooperative grid runs all at once, and there is room for %" PRId64
                                    " of its %" PRIu64 " blocks",
                       step->function, resident, volume(launch->grid));
    return KW_OK;
}
