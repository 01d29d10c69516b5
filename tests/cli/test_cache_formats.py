"""Attention over every cache format compiles, and its scripts refuse what has no meaning. It needs no GPU."""

import pytest
from disassembly import illegal_copies, imported_syscalls
from harness import ROOT

PACKED, TWO = "sparse_attention_packed", "topk=128,extra_topk=512"


@pytest.mark.parametrize(
    ("kernel", "shape", "arch"),
    [
        (PACKED, f"tokens=4,heads=8,{TWO},extra_slot_bytes=288,sink=true,flash_mla=true", "sm_80"),
        (PACKED, f"tokens=64,heads=64,{TWO},slot_bytes=528,extra_slot_bytes=584,extra_lengths=true", "sm_90a"),
        (PACKED, f"tokens=64,heads=16,{TWO},slot_bytes=528,extra_slot_bytes=288,sink=true", "sm_90a"),
        (PACKED, f"tokens=256,heads=8,{TWO},extra_slot_bytes=584,lengths=true", "sm_90a"),
        (PACKED, "tokens=64,slot_bytes=656,batch_invariant=true", "sm_120"),
        ("sparse_attention_plain", "tokens=4,max_logits=true,dtype=f16,batch_invariant=true", "sm_89"),
        ("store_packed_cache", "tokens=4,slot_bytes=288", "sm_80"),
    ],
)
def test_the_default_variant_compiles(compiler, kernel, shape, arch):
    compiler.autotune("build", kernel, "--shape", shape, "--arch", arch)
    assert compiler.sql("SELECT arch, length(code) > 1000 FROM cubin") == [(arch, 1)]
    assert not illegal_copies(compiler)
    assert not imported_syscalls(compiler)


@pytest.mark.parametrize(
    ("shape", "arch", "settings", "family"),
    [
        ("tokens=4,heads=8", "sm_90a", "stages=2", "mma"),
        ("tokens=4,heads=64", "sm_90a", "stages=2", "sliced"),
        ("tokens=64,heads=64", "sm_90a", "stages=2", "wgmma"),
        ("tokens=500,heads=3", "sm_90a", "stages=2", "sliced"),
        ("tokens=64,heads=16", "sm_90a", "splits=8", "sliced"),
        ("tokens=64,heads=16", "sm_90a", "splits=8,merge=cluster", "mma"),
        ("tokens=64,heads=16", "sm_90a", "tile=32", "mma"),
        ("tokens=64,heads=16", "sm_90a", "warps=8", "mma"),
        ("tokens=64,heads=16", "sm_120", "stages=2", "mma"),
    ],
)
def test_the_default_family_suits_the_work_and_the_settings(compiler, shape, arch, settings, family):
    words = ("--shape", f"{shape},{TWO},extra_slot_bytes=584", "--arch", arch, "--set", settings)
    assert compiler.json("emit", PACKED, *words)["variant"]["family"] == family


@pytest.mark.parametrize("heads", [16, 128])
def test_one_source_serves_every_batch_of_an_invariant_shape(compiler, heads):
    def emit(tokens, *words, **options):
        shape = f"tokens={tokens},heads={heads},slot_bytes=656,batch_invariant=true"
        return compiler.autotune("emit", PACKED, "--shape", shape, "--arch", "sm_90a", *words, **options)

    assert len({emit(tokens).stdout.split("\n", 1)[1] for tokens in (1, 33, 4096)}) == 1  # the first line names the key
    assert "a batch-invariant shape has one variant" in emit(1, "--set", "splits=16", code=2).stderr


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ("extra_topk=512", "needs both extra_topk and extra_slot_bytes"),
        ("extra_slot_bytes=584", "needs both extra_topk and extra_slot_bytes"),
        (f"{TWO},extra_slot_bytes=656", "slots of 584 and of 656 bytes hold keys of different widths"),
    ],
)
def test_a_second_cache_that_does_not_fit_is_refused(compiler, shape, words):
    assert words in compiler.autotune("emit", PACKED, "--shape", f"tokens=1,{shape}", "--arch", "sm_90a", code=2).stderr


def test_each_header_compiles_alone(compiler, tmp_path):
    templates = ROOT / "templates"
    headers = [
        path.relative_to(templates)
        for name in ("caches", "sparse_attention")
        for path in (templates / name).rglob("*.cuh")
    ]
    includes = [f'//% if s.header == {i} then\n#include "{header}"\n//% end\n' for i, header in enumerate(headers, 1)]
    (tmp_path / "alone.cu").write_text("".join(includes) + 'extern "C" __global__ void nothing() {}\n')
    (tmp_path / "alone.lua").write_text("""
        local function plan() return { launch("nothing", { grid = 1, block = 1, args = {} }) } end
        return kernel({ name = "alone", template = "alone.cu", shape = { dim.fixed("header") },
          args = { output("y", f32, { 1 }) }, plan = plan, reference = plan })
    """)
    shapes = [f"--shape={i + 1}" for i in range(len(headers))]
    assert len(compiler.json("build", tmp_path / "alone.lua", *shapes, "--arch", "sm_90a")) == len(headers) > 25
