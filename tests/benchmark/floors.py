"""Floors: kernels that read the bytes an operator must read, once, and compute nothing."""

import cupy
import torch

_SOURCE = r"""
__device__ unsigned fold(uint4 v) { return v.x ^ v.y ^ v.z ^ v.w; }

// A warp reads ROWS indexed rows of A16 + B16 sixteen-byte words, from two arrays.
extern "C" __global__ void gather(const uint4* a, const uint4* b, const int* idx, int n, unsigned* sink) {
  constexpr int STEPS = (A16 + B16 + 31) / 32;
  int lane = threadIdx.x & 31, first = (blockIdx.x * blockDim.x + threadIdx.x) / 32 * ROWS;
  if (first >= n) return;
  uint4 v[ROWS][STEPS] = {};
  long long row[ROWS];
  for (int i = 0; i < ROWS; i++) row[i] = idx[first + i];
#pragma unroll
  for (int i = 0; i < ROWS; i++)
#pragma unroll
    for (int j = 0; j < STEPS; j++) {
      int at = j * 32 + lane;
      if (row[i] >= 0 && at < A16 + B16)
        v[i][j] = __ldg(at < A16 ? a + row[i] * A16 + at : b + row[i] * B16 + at - A16);
    }
  unsigned x = 0;
  for (int i = 0; i < ROWS; i++)
    for (int j = 0; j < STEPS; j++) x ^= fold(v[i][j]);
  if (x == 0x9e3779b9u) *sink = x;
}

extern "C" __global__ void stream(const uint4* a, long long n, unsigned* sink) {
  long long first = (long long)blockIdx.x * blockDim.x * ROWS + threadIdx.x;
  unsigned x = 0;
#pragma unroll
  for (int i = 0; i < ROWS; i++)
    if (first + i * blockDim.x < n) x ^= fold(__ldg(a + first + i * blockDim.x));
  if (x == 0x9e3779b9u) *sink = x;
}
"""
SETTINGS = [{"rows": r, "threads": t} for r in (1, 2, 4) for t in (128, 256)]
_SINK = cupy.zeros(1, cupy.uint32)


@cupy.memoize()
def _kernel(name, rows, a16=1, b16=0):
    return cupy.RawKernel(_SOURCE, name, options=(f"-DROWS={rows}", f"-DA16={a16}", f"-DB16={b16}"))


def _launch(kernel, blocks, threads, tensors, count):
    with cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):
        kernel((blocks,), (threads,), (*(cupy.uint64(t.data_ptr()) for t in tensors), count, _SINK))


def gather(caches, indices, *, rows, threads):
    """Reads the indexed rows of one or two caches."""
    kernel = _kernel("gather", rows, *(c.shape[-1] * c.element_size() // 16 for c in caches))
    count = indices.numel()
    _launch(kernel, -(-count * 32 // (rows * threads)), threads, (caches[0], caches[-1], indices), cupy.int32(count))


def stream(tensor, *, rows, threads):
    """Reads a contiguous tensor."""
    words = tensor.nbytes // 16
    _launch(_kernel("stream", rows), -(-words // (rows * threads)), threads, (tensor,), cupy.int64(words))
