#include "tuner/trials/gpu_users.h"

#include "runtime/driver.h"

#include <dlfcn.h>
#include <string.h>

/* NVML's header ships apart from CUDA's, so the little that is needed of it is declared here. */
enum {
    NVML_SUCCESS = 0,
    NVML_ERROR_INSUFFICIENT_SIZE = 7
};

typedef struct nvml {
    int (*init)(void);
    int (*shut_down)(void);
    int (*find_device)(const char *pci_bus_id, void **device);
    int (*list_processes)(void *device, unsigned *count, void *processes);
} nvml;

static bool bind(void *library, const char *name, void *slot)
{
    void *symbol = dlsym(library, name);

    memcpy(slot, (void *)&symbol, sizeof symbol);
    return symbol != NULL;
}

int kw_gpu_count_users(int ordinal)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL), *device;
    unsigned count = 0;
    char bus_id[32];
    CUdevice handle;
    nvml api;

    if (!library || !bind(library, "nvmlInit_v2", (void *)&api.init) ||
        !bind(library, "nvmlShutdown", (void *)&api.shut_down) ||
        !bind(library, "nvmlDeviceGetHandleByPciBusId_v2", (void *)&api.find_device) ||
        !bind(library, "nvmlDeviceGetComputeRunningProcesses_v3", (void *)&api.list_processes) ||
        kw_device_find(ordinal, &handle, NULL) != KW_OK ||
        kw_cu.DeviceGetPCIBusId(bus_id, sizeof bus_id, handle) != CUDA_SUCCESS || api.init() != NVML_SUCCESS)
        return 0;
    /* Given no room, it answers with the number of entries that it has. */
    if (api.find_device(bus_id, &device) != NVML_SUCCESS ||
        api.list_processes(device, &count, NULL) != NVML_ERROR_INSUFFICIENT_SIZE)
        count = 0;
    api.shut_down();
    return (int)count;
}
