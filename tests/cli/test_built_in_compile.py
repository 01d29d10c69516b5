"""Every built-in kernel compiles for every target that it claims. It needs no GPU."""

import pytest
from disassembly import illegal_copies, imported_syscalls

SHAPES = [
    ("sparse_attention", "tokens=8"),
    ("sparse_attention_fp8", "tokens=64,heads=128,lengths=true"),
    ("store_fp8_cache", "tokens=8,slot_type=i64"),
    ("topk", "rows=1,cols=1048576,k=4096,dtype=f16,lengths=true"),
    ("hf_rope", "width=128,interleaved=false,angle_type=f32"),
    ("hf_rms_norm", "dtype=f16"),
    ("hf_swiglu", "dtype=bf16"),
    ("indexer", "rows=8,width=512,heads=32,scores=true"),
]


@pytest.mark.parametrize("arch", ["sm_80", "sm_89", "sm_90a", "sm_100", "sm_100a", "sm_120", "sm_120a"])
@pytest.mark.parametrize(("kernel", "shape"), SHAPES, ids=[kernel for kernel, _ in SHAPES])
def test_the_default_variant_compiles(compiler, kernel, shape, arch):
    compiler.autotune("build", kernel, "--shape", shape, "--arch", arch)
    assert compiler.sql("SELECT arch, length(code) > 1000 FROM cubin") == [(arch, 1)]
    assert not illegal_copies(compiler)
    assert not imported_syscalls(compiler)


def test_one_compile_of_topk_indices_serves_every_k(compiler):
    for k in (1, 300, 2048, 4096):
        compiler.autotune("build", "topk_indices", "--shape", f"rows=1,cols=2048,k={k},starts=true", "--arch", "sm_80")
    assert compiler.sql("SELECT count(*) FROM cubin") == [(1,)]


@pytest.mark.parametrize("kernel", ["sparse_attention", "sparse_attention_fp8"])
@pytest.mark.parametrize(("arch", "family"), [("sm_90a", "wgmma"), ("sm_100", "mma")])
def test_a_prefill_is_one_launch_with_no_workspace(compiler, kernel, arch, family):
    emitted = compiler.json("emit", kernel, "--shape", "tokens=3000,heads=100", "--arch", arch)
    assert (emitted["variant"]["family"], emitted["variant"]["splits"]) == (family, 1)
    assert len(emitted["plan"]["launches"]) == 1 and emitted["plan"]["workspace"] == []


@pytest.mark.parametrize(("splits", "fit"), [(8, 2), (16, 1), (32, 2)])
def test_blocks_that_fill_the_gpu_once_cannot_share_a_multiprocessor(compiler, splits, fit):
    emitted = compiler.json("emit", "--shape", "tokens=8,heads=8", "--set", f"splits={splits}", "--arch", "sm_90a")
    assert 228 * 1024 // (emitted["plan"]["launches"][0]["smem_bytes"] + 1024) == fit
