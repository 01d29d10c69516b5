"""What can be known of the BitNet kernels without a GPU."""

import itertools

import pytest
from bitnet_shapes import SHAPES
from disassembly import illegal_copies, imported_syscalls

OTHER_TARGETS = ["sm_80", "sm_89", "sm_100", "sm_120"]


@pytest.mark.parametrize(("case", "other"), list(zip(SHAPES, itertools.cycle(OTHER_TARGETS))))
def test_the_default_variant_compiles(compiler, case, other):
    kernel, shape = case
    for arch in ("sm_90a", other):
        (built,) = compiler.json("build", kernel, "--shape", shape, "--arch", arch)
        assert built["arch"] == arch and built["launches"]
    assert not illegal_copies(compiler)
    assert not imported_syscalls(compiler)


@pytest.mark.parametrize(
    ("tokens", "arch", "method"),
    [(1, "sm_90a", "fused"), (4096, "sm_90a", "tiled"), (1, "sm_80", "fused"), (4096, "sm_80", "staged")],
)
def test_the_default_method_suits_the_tokens_and_the_target(compiler, tokens, arch, method):
    (built,) = compiler.json("build", "ternary_linear", "--shape", f"{tokens}x6912x2560", "--arch", arch)
    assert built["variant"]["method"] == method
    assert not any(launch["spill_bytes"] for launch in built["launches"])


@pytest.mark.parametrize(
    ("shape", "wanted"),
    [
        ("11x2048x1536", ("fused", 4, 2)),
        ("4x4096x1536", ("fused", 4, 2)),
        ("27x2048x1536", ("fused", 8, 4)),
        ("100x4096x1536", ("tiled", 64, 4)),
        ("128x1536x2048", ("staged", 32, 2)),
        ("64x11008x11008", ("tiled", 64, 4)),
        ("512x11008x11008", ("tiled", 64, 8)),
        ("4096x8192x4096", ("tiled", 128, 8)),
    ],
)
def test_the_default_blocks_fill_the_gpu_evenly(compiler, shape, wanted):
    variant = compiler.json("emit", "ternary_linear", "--shape", shape, "--arch", "sm_90a")["variant"]
    assert (variant["method"], variant["tile"], variant["groups"]) == wanted


@pytest.mark.parametrize(
    ("kernel", "shape", "words"),
    [
        ("ternary_linear", "1x64x65537", "inputs is from 1 to 65536"),
        ("bit_linear_operands", "tokens=1,outputs=8,inputs=8,x=true", "it needs x and xq"),
        ("bit_linear_gradients", "tokens=1,outputs=8,inputs=8,w=true,dw=true", "w, mean, wq_grad and dw"),
    ],
)
def test_a_shape_that_cannot_be_served_is_refused(compiler, kernel, shape, words):
    done = compiler.autotune("build", kernel, "--shape", shape, code=None)
    assert done.returncode != 0 and words in done.stderr
