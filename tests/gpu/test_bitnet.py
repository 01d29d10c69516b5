"""BitNet's kernels through the tuner: sampled variants on awkward shapes, and finalists on each hard input."""

import os
import shutil
import sys

import pytest
from bitnet_shapes import SHAPES
from harness import gpu_capability

# Each method of the product, and each pass around it, on sizes that end inside a vector, a slab or a tile.
STEPS = """
import kernwright, torch
for tokens, outputs, inputs in (3, 33, 333), (20, 100, 72), (70, 268, 1040):
    x, w, bias = (torch.randn(s).cuda().requires_grad_() for s in ((tokens, inputs), (outputs, inputs), outputs))
    y = kernwright.ops.bit_linear(x, w, bias=bias)
    y.backward(y.detach())
    kernwright.ops.quantize_weights(w.detach()), kernwright.ops.quantize_activations(x.detach())
torch.cuda.synchronize()
"""


@pytest.fixture(autouse=True)
def needs_sm_80(gpu):
    if gpu_capability() < 80:
        pytest.skip("the BitNet kernels need sm_80")


@pytest.mark.parametrize(("kernel", "shape"), SHAPES)
def test_every_sampled_variant_is_right(gpu, kernel, shape):
    (result,) = gpu.json(kernel, "--shape", shape, "--trials", 12, "--strategy", "random", "--require-gpu")
    assert not result["unchecked"]
    assert not gpu.sql("SELECT variant, outcome, message FROM trial WHERE outcome <> 'ok'")


@pytest.mark.parametrize(("tool", "summary"), [("memcheck", "ERROR SUMMARY: 0 errors"), ("racecheck", "0 hazards")])
def test_compute_sanitizer_is_clean(gpu, tool, summary):
    pytest.importorskip("torch")
    sanitizer = shutil.which("compute-sanitizer", path=os.environ["PATH"] + ":/usr/local/cuda/bin")
    if not sanitizer:
        pytest.skip("needs compute-sanitizer")
    words = [sanitizer, "--tool", tool, "--error-exitcode", 9, sys.executable, "-c", STEPS]
    done = gpu.execute(*words, PYTHONPATH=gpu.build / "python", PYTORCH_NO_CUDA_MEMORY_CACHING=1)
    assert summary in done.stdout
