/* The CUDA driver, opened at run time. */
#ifndef KW_RUNTIME_DRIVER_H
#define KW_RUNTIME_DRIVER_H

#include "core/target.h"

#include <cudaTypedefs.h>

#define KW_LEAST_DRIVER 12040

/* Each function is pinned to one ABI version, which also picks its type from cudaTypedefs.h. */
#define KW_DRIVER_FUNCTIONS(X)                                                                                         \
    X(Init, 2000)                                                                                                      \
    X(GetErrorName, 6000)                                                                                              \
    X(GetErrorString, 6000)                                                                                            \
    X(DeviceGetCount, 2000)                                                                                            \
    X(DeviceGet, 2000)                                                                                                 \
    X(DeviceGetName, 2000)                                                                                             \
    X(DeviceGetAttribute, 2000)                                                                                        \
    X(DeviceGetPCIBusId, 4010)                                                                                         \
    X(DevicePrimaryCtxRetain, 7000)                                                                                    \
    X(DevicePrimaryCtxRelease, 11000)                                                                                  \
    X(CtxGetCurrent, 4000)                                                                                             \
    X(CtxPushCurrent, 4000)                                                                                            \
    X(CtxPopCurrent, 4000)                                                                                             \
    X(CtxGetDevice, 2000)                                                                                              \
    X(CtxGetId, 12000)                                                                                                 \
    X(ModuleLoadData, 2000)                                                                                            \
    X(ModuleUnload, 2000)                                                                                              \
    X(ModuleGetFunction, 2000)                                                                                         \
    X(ModuleGetGlobal, 3020)                                                                                           \
    X(TensorMapEncodeTiled, 12000)                                                                                     \
    X(FuncLoad, 12040)                                                                                                 \
    X(FuncGetParamInfo, 12040)                                                                                         \
    X(FuncGetAttribute, 2020)                                                                                          \
    X(FuncSetAttribute, 9000)                                                                                          \
    X(OccupancyMaxActiveBlocksPerMultiprocessor, 6050)                                                                 \
    X(OccupancyMaxActiveClusters, 11070)                                                                               \
    X(LaunchKernelEx, 11060)                                                                                           \
    X(StreamCreate, 2000)                                                                                              \
    X(StreamDestroy, 4000)                                                                                             \
    X(StreamSynchronize, 2000)                                                                                         \
    X(StreamIsCapturing, 10000)                                                                                        \
    X(StreamBeginCapture, 10010)                                                                                       \
    X(StreamEndCapture, 10000)                                                                                         \
    X(StreamGetCaptureInfo, 12030)                                                                                     \
    X(ThreadExchangeStreamCaptureMode, 10010)                                                                          \
    X(GraphInstantiateWithFlags, 11040)                                                                                \
    X(GraphLaunch, 10000)                                                                                              \
    X(GraphExecKernelNodeSetParams, 12000)                                                                             \
    X(GraphExecMemcpyNodeSetParams, 10020)                                                                             \
    X(GraphExecMemsetNodeSetParams, 10020)                                                                             \
    X(GraphExecDestroy, 10000)                                                                                         \
    X(GraphDestroy, 10000)                                                                                             \
    X(MemAlloc, 3020)                                                                                                  \
    X(MemFree, 3020)                                                                                                   \
    X(MemGetInfo, 3020)                                                                                                \
    X(MemcpyHtoDAsync, 3020)                                                                                           \
    X(MemcpyDtoHAsync, 3020)                                                                                           \
    X(MemcpyDtoDAsync, 3020)                                                                                           \
    X(MemsetD8Async, 3020)                                                                                             \
    X(MemsetD32Async, 3020)                                                                                            \
    X(EventCreate, 2000)                                                                                               \
    X(EventDestroy, 4000)                                                                                              \
    X(EventRecord, 2000)                                                                                               \
    X(EventElapsedTime, 2000)

typedef struct kw_driver {
#define KW_MEMBER(name, version) PFN_cu##name##_v##version name; /* NOLINT(bugprone-macro-parentheses) */
    KW_DRIVER_FUNCTIONS(KW_MEMBER)
#undef KW_MEMBER
} kw_driver;

/* Usable once kw_driver_load has succeeded. */
extern kw_driver kw_cu;

/* Loads and starts the driver, once for the process. Fails with KW_ERROR_NO_GPU. */
kw_status kw_driver_load(kw_error *err);

/* Reports a failed call: "cannot DOING: ...". */
__attribute__((cold)) void kw_driver_report(CUresult result, const char *doing, kw_error *err);

static inline kw_status kw_cuda(CUresult result, const char *doing, kw_error *err)
{
    if (result == CUDA_SUCCESS)
        return KW_OK;
    kw_driver_report(result, doing, err);
    return KW_ERROR_CUDA;
}

/* The device with this ordinal. Needs no context. */
kw_status kw_device_find(int ordinal, CUdevice *out, kw_error *err);
kw_status kw_device_count(int *out, kw_error *err);
kw_status kw_device_describe(CUdevice handle, kw_device *out, kw_error *err);

/* Makes a context current unless it is so already; kw_context_leave undoes that. */
static inline kw_status kw_context_enter(CUcontext context, bool *pushed, kw_error *err)
{
    CUcontext current = NULL;

    *pushed = false;
    kw_cu.CtxGetCurrent(&current);
    if (current == context)
        return KW_OK;
    KW_TRY(kw_cuda(kw_cu.CtxPushCurrent(context), "enter the kernel's context", err));
    *pushed = true;
    return KW_OK;
}

static inline void kw_context_leave(bool pushed)
{
    CUcontext context;

    if (pushed)
        kw_cu.CtxPopCurrent(&context);
}

#endif
