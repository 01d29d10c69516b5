// Devices, contexts, modules and memory.
#include <dlfcn.h>
#include <malloc.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "stand_in.h"

namespace {

constexpr int MOST_DEVICES = 4;
constexpr size_t MEMORY_BYTES = 256 << 20;

CUctx_st primaries[MOST_DEVICES] = {{0, 1}, {1, 2}, {2, 3}, {3, 4}};
std::atomic<unsigned long long> next_context_id{MOST_DEVICES + 1};
std::atomic<size_t> used_bytes;
thread_local CUcontext stack[16];
thread_local int depth;

long most_smem_bytes() { return setting("STAND_IN_SMEM", 227 << 10); }
long most_threads() { return setting("STAND_IN_THREADS", 1024); }

}  // namespace

CUcontext current_context() { return depth ? stack[depth - 1] : nullptr; }

long setting(const char* name, long otherwise) {
  const char* value = std::getenv(name);
  return value ? std::strtol(value, nullptr, 10) : otherwise;
}

// Real drivers give a function's newest version up to the one asked for. cuda.h has renamed ours to their newest.
CUresult cuGetProcAddress(const char* name, void** address, int, cuuint64_t, CUdriverProcAddressQueryResult*) {
  Dl_info self;
  dladdr(reinterpret_cast<void*>(&current_context), &self);
  void* library = dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  *address = nullptr;
  for (const char* suffix : {"_v4", "_v3", "_v2", ""})
    if (!*address) *address = dlsym(library, (std::string(name) + suffix).c_str());
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible && !*visible ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = setting("STAND_IN_DRIVER", 13000);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult, const char** name) { return *name = "CUDA_ERROR", CUDA_SUCCESS; }

CUresult cuGetErrorString(CUresult error, const char** meaning) {
  *meaning = error == CUDA_ERROR_LAUNCH_FAILED ? "unspecified launch failure" : "the stand-in refused";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) { return *count = setting("STAND_IN_DEVICES", 2), CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  const char* chosen = std::getenv("STAND_IN_NAME");
  std::snprintf(name, size, "%s%s", chosen ? chosen : "Stand-in GPU", device % 2 ? " Mk II" : "");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* id, int size, CUdevice device) {
  std::snprintf(id, size, "0000:%02d:00.0", device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  const std::map<CUdevice_attribute, long> known = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, setting("STAND_IN_SM", 90) / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, setting("STAND_IN_SM", 90) % 10},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, most_smem_bytes()},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 4},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 2048},
  };
  if (!known.count(attribute)) return CUDA_ERROR_INVALID_VALUE;
  return *value = known.at(attribute), CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  if (device == setting("STAND_IN_DEAD", -1)) return CUDA_ERROR_DEVICE_UNAVAILABLE;
  return *context = &primaries[device], CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext* context) { return *context = current_context(), CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext context) { return stack[depth++] = context, CUDA_SUCCESS; }

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (!depth) return CUDA_ERROR_INVALID_CONTEXT;
  return *context = stack[--depth], CUDA_SUCCESS;
}

// Version 3020, which the tests ask for.
extern "C" CUresult cuCtxCreate_v2(CUcontext* context, unsigned, CUdevice device) {
  return cuCtxPushCurrent(*context = new CUctx_st{device, next_context_id++});
}

CUresult cuCtxDestroy(CUcontext context) {
  depth -= current_context() == context;
  delete context;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return depth ? (*device = current_context()->device, CUDA_SUCCESS) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxGetId(CUcontext, unsigned long long* id) {
  return depth ? (*id = current_context()->id, CUDA_SUCCESS) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  if (CUresult result = check_may_synchronize()) return result;
  *module = new CUmod_st;
  if (read_cubin(image, **module)) return CUDA_SUCCESS;
  delete *module;
  return *module = nullptr, CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleUnload(CUmodule module) { return delete module, CUDA_SUCCESS; }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  if (!module->functions.count(name)) return CUDA_ERROR_NOT_FOUND;
  return *function = &module->functions.at(name), CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule module, const char* name) {
  if (!module->variables.count(name)) return CUDA_ERROR_NOT_FOUND;
  std::vector<char>& variable = module->variables.at(name);
  return *address = reinterpret_cast<CUdeviceptr>(variable.data()), *bytes = variable.size(), CUDA_SUCCESS;
}

CUresult cuFuncLoad(CUfunction) { return CUDA_SUCCESS; }

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* bytes) {
  if (index >= function->param_bytes.size()) return CUDA_ERROR_INVALID_VALUE;
  return *offset = function->param_offsets[index], *bytes = function->param_bytes[index], CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction) {
  const std::map<CUfunction_attribute, long> known = {
      {CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, most_threads()},
      {CU_FUNC_ATTRIBUTE_NUM_REGS, std::min(255L, 65536 / most_threads())},
      {CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 0},
  };
  if (!known.count(attribute)) return CUDA_ERROR_INVALID_VALUE;
  *value = known.at(attribute);
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value > most_smem_bytes())
    return CUDA_ERROR_INVALID_VALUE;
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) function->max_smem_bytes = value;
  if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) function->allows_large_clusters = value;
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction, int threads, size_t) {
  return *blocks = std::min(2048L / threads, setting("STAND_IN_BLOCKS", 2048)), CUDA_SUCCESS;
}

CUresult check_fit(CUfunction function, const CUlaunchConfig& config) {
  static const long threads = most_threads(), cluster_blocks = setting("STAND_IN_CLUSTER", 16);
  if (static_cast<int>(config.sharedMemBytes) > function->max_smem_bytes) return CUDA_ERROR_INVALID_VALUE;
  if (long{config.blockDimX} * config.blockDimY * config.blockDimZ > threads) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
  for (const CUlaunchAttribute* it = config.attrs; it < config.attrs + config.numAttrs; it++) {
    if (it->id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) continue;
    const long blocks = long{it->value.clusterDim.x} * it->value.clusterDim.y * it->value.clusterDim.z;
    if (blocks > 8 && !function->allows_large_clusters) return CUDA_ERROR_INVALID_CLUSTER_SIZE;
    if (blocks > cluster_blocks) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
  }
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction function, const CUlaunchConfig* config) {
  const CUresult result = check_fit(function, *config);
  *clusters = result == CUDA_SUCCESS;
  return result == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES ? CUDA_SUCCESS : result;
}

CUresult cuMemGetInfo(size_t* unused, size_t* total) {
  *total = setting("STAND_IN_FREE", 16L << 30);
  *unused = *total - std::min<size_t>(*total, used_bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  size_t unused, total;
  if (CUresult result = check_may_synchronize()) return result;
  cuMemGetInfo(&unused, &total);
  if (bytes > std::min<size_t>(unused, setting("STAND_IN_MEMORY", MEMORY_BYTES))) return CUDA_ERROR_OUT_OF_MEMORY;
  void* data = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
  used_bytes += malloc_usable_size(data);
  *address = reinterpret_cast<CUdeviceptr>(data);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  used_bytes -= malloc_usable_size(reinterpret_cast<void*>(address));
  return std::free(reinterpret_cast<void*>(address)), CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream) {
  return std::memcpy(reinterpret_cast<void*>(to), from, bytes), CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream) {
  return std::memcpy(to, reinterpret_cast<void*>(from), bytes), CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t bytes, CUstream) {
  return std::memset(reinterpret_cast<void*>(to), byte, bytes), CUDA_SUCCESS;
}

extern "C" {
int nvmlInit_v2() { return 0; }
int nvmlShutdown() { return 0; }
int nvmlDeviceGetHandleByPciBusId_v2(const char*, void** device) { return *device = nullptr, 0; }
int nvmlDeviceGetComputeRunningProcesses_v3(void*, unsigned* count, void*) {
  constexpr int INSUFFICIENT_SIZE = 7;
  return (*count = setting("STAND_IN_USERS", 0)) ? INSUFFICIENT_SIZE : 0;
}
}
