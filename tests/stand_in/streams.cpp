// Launches, streams, graphs and events. Like the driver's, a graph copies each argument's value when it is captured.
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>

#include "stand_in.h"

// Copies, or with no source sets each word.
struct Transfer {
  CUdeviceptr to, from;
  size_t bytes;
  unsigned word;
};

struct CUgraphNode_st {
  size_t position;
  CUfunction function;  // null for a transfer
  Geometry geometry;
  std::vector<std::vector<char>> values;
  Transfer transfer;
};

struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
  std::vector<std::shared_ptr<void>> objects;  // an executable shares its graph's
};

struct CUgraphExec_st : CUgraph_st {};

struct CUuserObject_st {
  std::shared_ptr<void> reference;
};

struct CUstream_st {
  CUcontext context;
  CUgraph capture = nullptr;
  bool is_strict = false;  // its capture forbids calls that synchronise
  CUgraphNode last = nullptr;
};

struct CUevent_st {
  long long ns = 0;
};

namespace {

std::atomic<long long> clock_ns;
std::atomic<CUresult> fault;
thread_local int strict_captures;
thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

bool is_own(CUstream stream) { return stream && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD; }

// The parameters' addresses, whichever of the two ways they came in. Empty for a buffer of the wrong size.
std::vector<void*> addresses(CUfunction function, void** params, void** extra) {
  std::vector<void*> all;
  if (extra && *static_cast<size_t*>(extra[3]) != function->param_offsets.back() + function->param_bytes.back())
    return all;
  all.reserve(function->param_offsets.size());
  for (size_t offset : function->param_offsets)
    all.push_back(extra ? static_cast<char*>(extra[1]) + offset : *params++);
  return all;
}

void keep_values(CUgraphNode_st& node, void** params) {
  node.values.clear();
  for (size_t bytes : node.function->param_bytes) {
    const char* value = static_cast<const char*>(*params++);
    node.values.emplace_back(value, value + bytes);
  }
}

void run(const Transfer& transfer) {
  char* to = reinterpret_cast<char*>(transfer.to);
  if (transfer.from) std::memcpy(to, reinterpret_cast<void*>(transfer.from), transfer.bytes);
  for (size_t at = 0; !transfer.from && at < transfer.bytes; at += 4) std::memcpy(to + at, &transfer.word, 4);
}

CUresult enqueue(const Transfer& transfer, CUstream stream) {
  if (!is_own(stream) || !stream->capture) return run(transfer), CUDA_SUCCESS;
  auto& nodes = stream->capture->nodes;
  stream->last = &nodes.emplace_back(CUgraphNode_st{nodes.size(), nullptr, {}, {}, transfer});
  return CUDA_SUCCESS;
}

void run(CUfunction function, const Geometry& geometry, void** params) {
  const Extent grid = geometry.grid, block = geometry.block;
  static const double fastest = setting("STAND_IN_FASTEST", 128), step_ns = setting("STAND_IN_STEP_NS", 200);
  clock_ns += 1000 + grid.x + static_cast<long long>(step_ns * std::fabs(std::log2(block.x / fastest)));
  static const long broken = setting("STAND_IN_BROKEN", 0);
  if (block.x == broken && function->name == "pick_gather") fault = CUDA_ERROR_LAUNCH_FAILED;
  if (function->body && !fault)
    if (CUresult result = run_host_kernel(*function, geometry, params)) fault = result;
}

void log_picks(const CUgraphNode_st& node, void** params) {
  const char* path = std::getenv("STAND_IN_LOG");
  FILE* file = path && node.function->name == "pick_gather" ? std::fopen(path, "a") : nullptr;
  if (!file) return;
  for (int row = 0; row < *static_cast<int*>(params[5]); row++)
    std::fprintf(file, "%d ", (*static_cast<int**>(params[2]))[row]);
  std::fprintf(file, "\n");
  std::fclose(file);
}

void log_replay(const CUgraphExec_st& executable) {
  const char* path = std::getenv("STAND_IN_REPLAYS");
  FILE* file = path && !executable.nodes.empty() ? std::fopen(path, "a") : nullptr;
  if (!file) return;
  std::fprintf(file, "%u %zu\n", executable.nodes.front().geometry.block.x, executable.nodes.size());
  std::fclose(file);
}

}  // namespace

CUresult check_may_synchronize() {
  if (!current_context()) return CUDA_ERROR_INVALID_CONTEXT;
  return strict_captures && thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
                                                                          : fault.load();
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** given, void** extra) {
  std::vector<void*> all = addresses(function, given, extra);
  void** params = all.data();
  if ((given && extra) || all.size() != function->param_bytes.size()) return CUDA_ERROR_INVALID_VALUE;
  const Extent grid = {config->gridDimX, config->gridDimY, config->gridDimZ};
  const Extent block = {config->blockDimX, config->blockDimY, config->blockDimZ};
  CUstream stream = config->hStream;
  if (function->context != current_context() || (is_own(stream) && stream->context != current_context()))
    return CUDA_ERROR_INVALID_HANDLE;
  if (!grid.x || !grid.y || !grid.z) return CUDA_ERROR_INVALID_VALUE;
  if (CUresult result = check_fit(function, *config)) return result;

  Geometry geometry = {grid, block, config->sharedMemBytes, false};
  for (const CUlaunchAttribute* it = config->attrs; it < config->attrs + config->numAttrs; it++)
    geometry.is_cooperative |= it->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && it->value.cooperative;
  if (!is_own(stream) || !stream->capture) return run(function, geometry, params), CUDA_SUCCESS;
  if (geometry.is_cooperative && extra) return CUDA_ERROR_INVALID_VALUE;
  auto& nodes = stream->capture->nodes;
  stream->last = &nodes.emplace_back(CUgraphNode_st{nodes.size(), function, geometry, {}, {}});
  keep_values(*stream->last, params);
  log_picks(*stream->last, params);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return enqueue({to, from, bytes, 0}, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned word, size_t count, CUstream stream) {
  return to % 4 ? CUDA_ERROR_INVALID_VALUE : enqueue({to, 0, 4 * count, word}, stream);
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  return current_context() ? (*stream = new CUstream_st{current_context()}, CUDA_SUCCESS) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuStreamDestroy(CUstream stream) { return delete stream, CUDA_SUCCESS; }

CUresult cuStreamSynchronize(CUstream stream) {
  return is_own(stream) && stream->capture ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : check_may_synchronize();
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  *status = is_own(stream) && stream->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  stream->capture = new CUgraph_st;
  strict_captures += stream->is_strict = mode != CU_STREAM_CAPTURE_MODE_RELAXED;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  *graph = stream->capture;
  strict_captures -= stream->is_strict;
  *stream = {stream->context};
  return CUDA_SUCCESS;
}

// By its versioned name, since the plain one means an older version in CUDA 12's header.
extern "C" CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t*,
                                              CUgraph* graph, const CUgraphNode** last, const CUgraphEdgeData**,
                                              size_t* count) {
  if (!is_own(stream)) return CUDA_ERROR_INVALID_VALUE;
  if (graph) *graph = stream->capture;
  *last = &stream->last, *count = stream->last != nullptr;
  return cuStreamIsCapturing(stream, status);
}

CUresult cuUserObjectCreate(CUuserObject* object, void* user, CUhostFn destroy, unsigned, unsigned) {
  *object = new CUuserObject_st{{user, destroy}};
  return CUDA_SUCCESS;
}

// Only with CU_GRAPH_USER_OBJECT_MOVE, and for an object's one reference.
CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned, unsigned) {
  graph->objects.push_back(object->reference);
  delete object;
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return std::swap(*mode, thread_mode), CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  return *executable = new CUgraphExec_st{*graph}, CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode original,
                                        const CUDA_KERNEL_NODE_PARAMS* params) {
  CUgraphNode_st& node = executable->nodes.at(original->position);
  node.function = params->func;
  node.geometry.grid = {params->gridDimX, params->gridDimY, params->gridDimZ};
  node.geometry.smem_bytes = params->sharedMemBytes;
  node.geometry.block = {params->blockDimX, params->blockDimY, params->blockDimZ};
  keep_values(node, addresses(node.function, params->kernelParams, params->extra).data());
  return CUDA_SUCCESS;
}

CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec executable, CUgraphNode original, const CUDA_MEMCPY3D* copy,
                                        CUcontext) {
  if (!original->transfer.from) return CUDA_ERROR_INVALID_VALUE;
  executable->nodes.at(original->position).transfer = {copy->dstDevice, copy->srcDevice, copy->WidthInBytes, 0};
  return CUDA_SUCCESS;
}

CUresult cuGraphExecMemsetNodeSetParams(CUgraphExec executable, CUgraphNode original,
                                        const CUDA_MEMSET_NODE_PARAMS* set, CUcontext) {
  if (original->function || original->transfer.from) return CUDA_ERROR_INVALID_VALUE;
  executable->nodes.at(original->position).transfer = {set->dst, 0, set->width * set->elementSize, set->value};
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  if (is_own(stream) && stream->capture) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  for (CUgraphNode_st& node : executable->nodes) {
    std::vector<void*> params;
    params.reserve(node.values.size());
    for (std::vector<char>& value : node.values) params.push_back(value.data());
    if (node.function)
      run(node.function, node.geometry, params.data());
    else
      run(node.transfer);
  }
  log_replay(*executable);
  if (const long sleep_us = setting("STAND_IN_SLEEP_US", 0)) usleep(sleep_us);
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) { return delete executable, CUDA_SUCCESS; }
CUresult cuGraphDestroy(CUgraph graph) { return delete graph, CUDA_SUCCESS; }

CUresult cuEventCreate(CUevent* event, unsigned) { return *event = new CUevent_st, CUDA_SUCCESS; }
CUresult cuEventDestroy(CUevent event) { return delete event, CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent event, CUstream) { return event->ns = clock_ns, CUDA_SUCCESS; }
CUresult cuEventElapsedTime(float* ms, CUevent start, CUevent end) {
  return *ms = (end->ns - start->ns) * 1e-6, CUDA_SUCCESS;
}
