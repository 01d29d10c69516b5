"""Every built-in kernel compiles for every target that it claims. It needs no GPU."""

import pytest

SHAPES = [
    ("topk", "rows=1,cols=1048576,k=4096,dtype=f16,lengths=true"),
    ("indexer", "rows=8,width=512,heads=32,scores=true"),
]


@pytest.mark.parametrize("arch", ["sm_80", "sm_89", "sm_90a", "sm_100", "sm_120"])
@pytest.mark.parametrize(("kernel", "shape"), SHAPES, ids=[kernel for kernel, _ in SHAPES])
def test_the_default_variant_compiles(no_gpu, kernel, shape, arch):
    no_gpu.autotune("build", kernel, "--shape", shape, "--arch", arch)
    assert no_gpu.sql("SELECT arch, length(code) > 1000 FROM cubin") == [(arch, 1)]
