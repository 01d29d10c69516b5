// A stand-in for libcuda.so.1 and libnvidia-ml.so.1, for tests without a GPU. Device memory is host memory, work runs
// at once, and time is a count. It reads real cubins, and runs the kernels that kernels.cpp knows; others do nothing.
//
//   STAND_IN_DEVICES              how many it has, up to 4; default 2. The odd ones are another model, "Mk II"
//   STAND_IN_DEAD                 a device on which no context starts
//   STAND_IN_NAME, STAND_IN_SM    what its devices call themselves; default "Stand-in GPU" and 90
//   STAND_IN_DRIVER               the driver's CUDA version; default 13000
//   STAND_IN_CLUSTER              the most blocks in a cluster that fits; default 16
//   STAND_IN_THREADS              the most threads in a block for which there are registers; default 1024
//   STAND_IN_BLOCKS               the most blocks on a multiprocessor for which there are registers
//   STAND_IN_SMEM                 the most bytes of shared memory for a block; default 227 KiB
//   STAND_IN_FASTEST              the block size that takes least time; default 128
//   STAND_IN_STEP_NS              what each doubling away from that costs a launch; default 200
//   STAND_IN_SLEEP_US             real time that each graph launch takes
//   STAND_IN_USERS                other processes on the GPU
//   STAND_IN_LOG                  a file that gets a line for each captured launch of pick_gather
//   STAND_IN_REPLAYS              a file that gets a line for each graph launch: its first block size, and its nodes
//   STAND_IN_MEMORY               the most bytes that one allocation may have; default 256 MiB
//   STAND_IN_FREE                 the most bytes that a process's allocations may have together; default 16 GiB
//   STAND_IN_BROKEN               a block size at which pick_gather traps
#pragma once

#include <cuda.h>

#include <atomic>
#include <map>
#include <string>
#include <vector>

struct Extent {
  unsigned x, y, z;
};

struct Geometry {
  Extent grid, block;
  unsigned smem_bytes;
  bool is_cooperative;
};

using HostKernel = void (*)(void** params);

struct CUctx_st {
  CUdevice device;
  unsigned long long id;
};

struct CUfunc_st {
  std::string name;
  CUcontext context;
  CUmodule module;
  std::vector<size_t> param_offsets, param_bytes;
  HostKernel body;
  std::atomic<int> max_smem_bytes{48 << 10};
  std::atomic<bool> allows_large_clusters{false};
};

// What cuTensorMapEncodeTiled writes. The innermost axis comes first.
struct HostTensorMap {
  const char* address;
  uint64_t extents[5], stride_bytes[5];
  uint32_t box[6];
};

struct CUmod_st {
  std::map<std::string, CUfunc_st> functions;
  std::map<std::string, std::vector<char>> variables;
};

// cubin.cpp: the module's functions with the sizes of their parameters, and its variables. False for anything but a cubin.
bool read_cubin(const void* image, CUmod_st& module);

// kernels.cpp
HostKernel find_host_kernel(const std::string& name);
CUresult run_host_kernel(const CUfunc_st& function, const Geometry& geometry, void** params);

// devices.cpp
CUcontext current_context();
long setting(const char* name, long otherwise);
CUresult check_fit(CUfunction function, const CUlaunchConfig& config);  // what a launch would return

// streams.cpp
CUresult check_may_synchronize();
