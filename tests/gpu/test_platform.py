"""What loading assumes of the real driver."""

import json
import shutil
import sys

import pytest
from harness import BUILD, PICK, ROOT, gpu_capability

LIBRARY = BUILD / "lib/libkernwright_rt.so"
SHAPE = "rows=24"
KERNELS = """
extern "C" __global__ void __launch_bounds__(64) bounded(float*) {}
extern "C" __global__ void roomy(float* out) {
  __shared__ float values[10000];
  values[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = values[(int)out[0]];
}
"""
START_CUDA = f"""
import ctypes as c, os, signal
from resolver import Runtime
cuda, context, stream, graph = c.CDLL("libcuda.so.1"), c.c_void_p(), c.c_void_p(), c.c_void_p()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(c.byref(context), 0) == cuda.cuCtxPushCurrent_v2(context) == 0
runtime = Runtime({str(LIBRARY)!r})
"""
RESOLVES_IN_A_CAPTURE = f"""
assert cuda.cuStreamCreate(c.byref(stream), 0) == cuda.cuStreamBeginCapture_v2(stream, 0) == 0
print(runtime.resolve("pick", {SHAPE!r}), cuda.cuStreamEndCapture(stream, c.byref(graph)))
"""
RESOLVES_IN_A_CHILD = f"""
if os.fork() == 0:
    signal.alarm(20)
    print(runtime.resolve("pick", {SHAPE!r}), flush=True)
    os._exit(0)
assert os.wait()[1] == 0
"""


def build_with_launch(machine, folder, function, options):
    """Stores pick with one more launch, which is loaded and never run."""
    shutil.copy(PICK.with_suffix(".cuh"), folder)
    (folder / "pick.cu").write_text(PICK.with_suffix(".cu").read_text() + KERNELS)
    first, launch = 'launch("pick_gather"', f'launch("{function}", {{ {options}, args = {{ "out" }} }})'
    (folder / "pick.lua").write_text(PICK.read_text().replace(first, f"{launch}, {first}"))
    machine.autotune("build", folder / "pick.lua", "--shape", SHAPE)


@pytest.mark.parametrize(
    ("function", "options", "reason"),
    [
        ("bounded", "grid = 1, block = 128", "a block has 128 threads"),
        ("roomy", "grid = 1, block = 64, smem_bytes = target.smem_bytes - 1024", "bytes of shared memory"),
    ],
)
def test_a_launch_that_does_not_fit_does_not_load(gpu, tmp_path, function, options, reason):
    build_with_launch(gpu, tmp_path, function, options)
    (message,) = json.loads(gpu.execute(sys.executable, ROOT / "tests/resolver.py", LIBRARY, "pick", SHAPE).stdout)
    assert f"{function} does not fit this GPU" in str(message) and reason in message


def test_asking_about_a_cluster_does_not_spoil_a_capture(gpu, tmp_path):
    if gpu_capability() < 90:
        pytest.skip("needs clusters")
    build_with_launch(gpu, tmp_path, "bounded", "grid = 8, block = 64, cluster = 8")
    done = gpu.execute(sys.executable, "-c", START_CUDA + RESOLVES_IN_A_CAPTURE, PYTHONPATH=ROOT / "tests")
    assert done.stdout.split() == ["2", "0"]


def test_a_child_forked_after_cuda_started_is_told_so(gpu):
    gpu.autotune("build", PICK, "--shape", SHAPE)
    done = gpu.execute(sys.executable, "-c", START_CUDA + RESOLVES_IN_A_CHILD, PYTHONPATH=ROOT / "tests")
    assert "forked after CUDA started" in done.stdout
