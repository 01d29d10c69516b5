"""Sparse attention's hard cases, from C."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import compute_sanitizer, contest_counts, gpu_capability

SHAPES = [
    "heads=16,topk=2048",
    "heads=8,topk=2048",
    "heads=1,topk=1",
    "heads=7,topk=333",
    "heads=17,topk=100",
    "heads=40,topk=15",
    "heads=128,topk=130",
    "heads=3,topk=5000",
    "heads=64,topk=2048",
    "heads=100,topk=1024,full=true,sink=true",
    "heads=16,topk=512,full=true",
    "heads=12,topk=500,full=true,lengths=true",
    "heads=16,topk=700,lengths=true,sink=true,log_base=e",
    "heads=24,topk=256,dtype=f16,rope=0,page_size=1",
    "heads=5,topk=640,dtype=f16,sink=true,page_size=256",
]


@pytest.fixture(params=["mma", "wgmma", "sliced"])
def family(request):
    return request.param


@pytest.fixture(params=["mma-fixed", "mma-balanced", "wgmma-fixed", "wgmma-balanced", "wgmma-united"])
def design(request):
    return request.param


def most_heads(design):
    return 32 if design.endswith("united") else 128


@pytest.fixture
def hard_cases(gpu, design):
    family, schedule = design.split("-")
    if gpu_capability() < 80 or (family == "wgmma" and gpu_capability() != 90):
        pytest.skip(f"this GPU cannot run {family}")

    def run(variants, shapes, wrapper=()):
        program, settings = gpu.build / "bin/attention_hard_cases", f"family={family},schedule={schedule}"
        done = gpu.execute(*wrapper, program, settings, variants, *(f"tokens=12,{shape}" for shape in shapes))
        assert f"[  PASSED  ] {len(shapes)} test(s)" in done.stderr
        return done.stdout

    return run


def test_sampled_variants_pass_the_hard_cases(hard_cases, design):
    hard_cases(6, [shape for shape in SHAPES if int(re.match(r"heads=(\d+)", shape)[1]) <= most_heads(design)])


def test_every_head_count(hard_cases, design):
    shapes = [f"heads={heads},topk=40" for heads in range(1, most_heads(design) + 1)]
    parts = min(8, os.cpu_count())
    with ThreadPoolExecutor(parts) as pool:
        assert len(list(pool.map(lambda part: hard_cases(1, shapes[part::parts]), range(parts)))) == parts


SANITIZED = ["heads=16,topk=600", "heads=20,topk=200,lengths=true,sink=true"]


def test_memcheck_is_clean(hard_cases):
    assert "ERROR SUMMARY: 0 errors" in hard_cases(6, SANITIZED, compute_sanitizer("memcheck"))


# racecheck does not follow a barrier at which one lane arrives for its warp, as wgmma's do. What it reports across the
# barrier that frees a stage goes away when every lane arrives there.
@pytest.mark.parametrize("design", ["mma-fixed", "mma-balanced"])
def test_racecheck_is_clean(hard_cases):
    assert "0 hazards" in hard_cases(8, SANITIZED, compute_sanitizer("racecheck"))


def test_the_example_loads_a_winner_and_is_right(gpu, tmp_path):
    counts = contest_counts()
    if not counts:
        (counts := tmp_path / "counts.txt").write_text("2\n18 11\n0 2048 7 1 1999 64 65 300\n")
    gpu.autotune("--shape", "tokens=8,heads=16,topk=2048", "--trials", 16)
    lines = gpu.execute(gpu.build / "bin/attention", counts).stdout.splitlines()
    assert lines[0].startswith("tokens=7..8,heads=16,topk=2048, tuned")
    assert lines[-1].startswith(f"{len(counts.read_text().splitlines()) + 1} workloads")


TWO_CACHES = "topk=100,pages=20,page_size=53,extra_topk=300,extra_width=290,extra_pages=300,extra_page_size=2"


@pytest.mark.parametrize(("first", "extra"), [(584, 288), (528, 584), (656, 656)])
def test_memcheck_is_clean_for_each_format(gpu, family, first, extra):
    if family != "mma" and gpu_capability() != 90:
        pytest.skip(f"this GPU cannot run {family}")
    shape = f"tokens=6,heads=20,{TWO_CACHES},slot_bytes={first},extra_slot_bytes={extra},extra_lengths=true"
    check = (
        gpu.build / "bin/autotune",
        "check",
        "sparse_attention_packed",
        "--shape",
        shape,
        "--set",
        f"family={family}",
    )
    assert "ERROR SUMMARY: 0 errors" in gpu.execute(*compute_sanitizer("memcheck"), *check).stdout


@pytest.mark.parametrize(
    ("kernel", "shape"),
    [
        ("sparse_attention", "tokens=300,heads=128,topk=512,pages=200"),
        ("sparse_attention_fp8", "tokens=32,heads=24,topk=700,pages=200,lengths=true,sink=true"),
        (
            "sparse_attention_plain",
            "tokens=12,steps=3,heads=12,topk=700,width=500,pages=200,page_size=53,max_logits=true",
        ),
        ("sparse_attention_packed", f"tokens=8,heads=8,{TWO_CACHES},extra_slot_bytes=584,flash_mla=true,sink=true"),
        (
            "sparse_attention_packed",
            f"tokens=150,heads=70,{TWO_CACHES},slot_bytes=528,extra_slot_bytes=288,lengths=true",
        ),
        ("store_fp8_cache", "tokens=100,pages=4,slot_type=i64,power_of_two=true"),
        *(("store_packed_cache", f"tokens=100,pages=4,page_size=53,slot_bytes={size}") for size in (584, 528, 288)),
    ],
)
def test_no_variant_fails_the_tuners_checks(gpu, kernel, shape):
    (result,) = gpu.json(kernel, "--shape", shape, "--trials", 6)
    assert {name for name, count in result["outcomes"].items() if count} == {"ok"}, result["first_failure"]


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        (f"heads=16,{TWO_CACHES},extra_slot_bytes=288,sink=true,flash_mla=true", "splits=2,merge=cluster,occupants=1"),
        (f"heads=7,{TWO_CACHES},slot_bytes=528,extra_slot_bytes=584,max_logits=true", "splits=3,occupants=2"),
        ("heads=27,topk=1000,pages=50,slot_bytes=288,lengths=true,sink=true", "splits=1,occupants=3"),
    ],
)
def test_sliced_passes_the_tuners_checks(gpu, shape, settings):
    if gpu_capability() != 90:
        pytest.skip("this GPU cannot run sliced")
    words = ("check", "sparse_attention_packed", "--shape", f"tokens=6,{shape}", "--set", f"family=sliced,{settings}")
    assert "hostile input huge_logits" in gpu.autotune(*words).stdout


def test_each_generated_profile_looks_like_its_name(gpu, tmp_path):
    (tmp_path / "look.lua").write_text("""
        local seen = {}
        for _, name in ipairs(tuner.describe().profiles) do
          seen[name] = tuner.inspect(tuner.input({ shape = "tokens=32", profile = name, name = "indices" })).profile
        end
        return seen
    """)
    names = ["scattered", "sorted", "runs", "shared", "padded", "ragged", "alike"]
    assert gpu.json("run", tmp_path / "look.lua") == {name: name for name in names}
