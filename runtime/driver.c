#include "runtime/driver.h"

#include "core/fork.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

kw_driver kw_cu;
static kw_error failure;

static void bind(PFN_cuGetProcAddress_v12000 look_up, const char *name, int version, void *slot)
{
    void *address = NULL;

    /* A missing symbol is reported as success, with a NULL address. */
    if (!look_up || look_up(name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL) != CUDA_SUCCESS ||
        !address)
        kw_error_set(&failure, KW_ERROR_NO_GPU, "the NVIDIA driver is too old; one for CUDA %d.%d or later is needed",
                     KW_LEAST_DRIVER / 1000, KW_LEAST_DRIVER % 1000 / 10);
    memcpy(slot, (void *)&address, sizeof address);
}

static void open_and_start(void)
{
    PFN_cuGetProcAddress_v12000 look_up;
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);

    if (!library) {
        kw_error_set(&failure, KW_ERROR_NO_GPU, "no NVIDIA driver is installed (libcuda.so.1 was not found)");
        return;
    }
    void *symbol = dlsym(library, "cuGetProcAddress_v2");
    memcpy((void *)&look_up, (void *)&symbol, sizeof symbol);
#define KW_BIND(name, version) bind(look_up, "cu" #name, version, (void *)&kw_cu.name);
    KW_DRIVER_FUNCTIONS(KW_BIND)
#undef KW_BIND
    if (failure.status == KW_OK)
        kw_cuda(kw_cu.Init(0), "start the NVIDIA driver", &failure);
}

static void load(void)
{
    kw_fork_hold();
    open_and_start();
    kw_fork_release();
}

kw_status kw_driver_load(kw_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
    return failure.status == KW_OK ? KW_OK : kw_fail(err, KW_ERROR_NO_GPU, "%s", failure.message);
}

void kw_driver_report(CUresult result, const char *doing, kw_error *err)
{
    static const char after_fork[] =
        "; a process that was forked after CUDA started cannot use it, so spawn it instead";
    const char *name = NULL, *meaning = NULL;

    kw_cu.GetErrorName(result, &name);
    kw_cu.GetErrorString(result, &meaning);
    kw_error_set(err, KW_ERROR_CUDA, "cannot %s: %s (%s)%s", doing, meaning ? meaning : "unknown error",
                 name ? name : "?", result == CUDA_ERROR_NOT_INITIALIZED ? after_fork : "");
}

kw_status kw_device_count(int *out, kw_error *err)
{
    KW_TRY(kw_driver_load(err));
    return kw_cuda(kw_cu.DeviceGetCount(out), "count the GPUs", err);
}

kw_status kw_device_find(int ordinal, CUdevice *out, kw_error *err)
{
    int count;

    KW_TRY(kw_device_count(&count, err));
    if (ordinal < 0 || ordinal >= count)
        return kw_fail(err, KW_ERROR_NO_GPU, "there is no GPU %d; the driver sees %d", ordinal, count);
    return kw_cuda(kw_cu.DeviceGet(out, ordinal), "open the GPU", err);
}

kw_status kw_device_describe(CUdevice handle, kw_device *out, kw_error *err)
{
    int major, minor;
    const struct {
        CUdevice_attribute attribute;
        int *value;
    } wanted[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &out->target.smem_bytes},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &out->target.sm_count},
        {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, &out->l2_bytes},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, &out->threads_per_sm},
    };

    *out = (kw_device){0};
    KW_TRY(kw_cuda(kw_cu.DeviceGetName(out->name, sizeof out->name - 1, handle), "read the GPU's name", err));
    for (size_t i = 0; i < KW_COUNT(wanted); i++)
        KW_TRY(kw_cuda(kw_cu.DeviceGetAttribute(wanted[i].value, wanted[i].attribute, handle), "read the GPU's limits",
                       err));
    out->target.sm = major * 10 + minor;
    kw_target_name(out->target.sm, out->target.arch);
    return KW_OK;
}
