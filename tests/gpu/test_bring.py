"""The examples of docs/bring.md, and NVIDIA's tools on a variant."""

import re
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, PICK, RMS_NORM, ROOT, compute_sanitizer

KERNELS = ROOT / "tests/kernels"
CONVOLUTION = KERNELS / "convolution.lua"
CONVOLVES = f"""
import kernwright, torch
convolve = kernwright.load({str(CONVOLUTION)!r})
image = torch.randn(518, 518, device="cuda")
for filter in torch.randn(2, 7, 7, device="cuda").double():
    want = torch.nn.functional.conv2d(image.double()[None, None], filter[None, None])[0, 0]
    torch.testing.assert_close(convolve(image, filter.float().clone()).double(), want, atol=1e-4, rtol=1e-4)
print(convolve.resolve(image, filter.float()).origin)
"""
SUMS = """#include <cooperative_groups.h>
#include <cub/block/block_reduce.cuh>
#include <cuda/std/limits>
extern "C" __global__ void total(const int* x, int* y) {
  __shared__ cub::BlockReduce<int, 64>::TempStorage room;
  const int rank = cooperative_groups::this_thread_block().thread_rank();
  const int sum = cub::BlockReduce<int, 64>(room).Sum(x[rank]);
  if (rank == 0) y[0] = sum + cuda::std::numeric_limits<signed char>::max();
}
"""
SUMS_SCRIPT = """return kernel({ name = "total", template = "total.cu", shape = { dim.fixed("n", { default = 1 }) },
  args = { input("x", i32, { 64 }), output("y", i32, { 1 }) },
  plan = function() return { launch("total", { grid = 1, block = 64, args = { "x", "y" } }) } end })
"""


def line_of(path, text):
    return next(number for number, line in enumerate(path.read_text().splitlines(), 1) if text in line)


def python(machine, program, **options):
    return machine.execute(sys.executable, "-c", program, PYTHONPATH=BUILD / "python", **options).stdout.strip()


def test_a_define_kernel_with_a_constant_filter_is_tuned_unedited(gpu):
    (result,) = gpu.json(CONVOLUTION, "--shape", "512x512x7", "--trials", 6)
    assert result["outcomes"]["ok"] == result["trials"] == 6, result["first_failure"]
    assert gpu.sql("SELECT count(DISTINCT code) FROM cubin WHERE hash IN (SELECT cubin_hash FROM trial)") == [(6,)]
    assert python(gpu, CONVOLVES) == "winner"


def test_a_cute_kernel_is_tuned_with_the_headers_of_cutlasss_package(gpu, tmp_path):
    if not (package := find_spec("cutlass_library")):
        pytest.skip("needs the Python package nvidia-cutlass")
    for source in KERNELS.glob("cute_product*"):
        shutil.copy(source, tmp_path)
    (tmp_path / "cutlass").symlink_to(Path(package.origin).parent / "source/include")
    words = (tmp_path / "cute_product.lua", "--shape", "200x256x512")
    (result,) = gpu.json(*words, "--trials", 2)
    assert result["outcomes"]["ok"] == result["trials"] == 2, result["first_failure"]


def test_the_toolkits_headers_work_from_python(gpu, tmp_path):
    (tmp_path / "total.cu").write_text(SUMS)
    (tmp_path / "total.lua").write_text(SUMS_SCRIPT)
    call = "kernwright.load('total.lua')(torch.arange(64, device='cuda', dtype=torch.int32))"
    assert python(gpu, f"import kernwright, torch; print({call}.item())", cwd=tmp_path) == str(sum(range(64)) + 127)


def test_a_dump_of_a_built_in_kernel_holds_its_answer(gpu, tmp_path):
    gpu.autotune("check", "topk", "--shape", "rows=3,cols=1000,k=8", "--dump", tmp_path / "dump")
    scores, indices = (np.load(tmp_path / f"dump/{name}.npy") for name in ("scores", "indices.result"))
    assert np.array_equal(np.sort(np.take_along_axis(scores, indices, 1)), np.sort(scores)[:, -8:])


def test_compute_sanitizer_names_the_templates_line(gpu):
    words = ("check", PICK, "--shape", "rows=24,bug=faults", "--set", "threads=128", "--timeout", "1m")
    done = gpu.execute(*compute_sanitizer("memcheck"), gpu.build / "bin/autotune", *words, code=None)
    assert f"pick.cuh:{line_of(PICK.with_suffix('.cuh'), 'bug == FAULTS')}\n" in done.stdout


def test_compute_sanitizer_finds_nothing_in_a_right_variant(gpu):
    words = ("check", RMS_NORM, "--shape", "1x64", "--timeout", "1m")
    gpu.execute(*compute_sanitizer("memcheck"), gpu.build / "bin/autotune", *words)


def test_ncu_shows_the_templates_lines(gpu, tmp_path):
    ncu = shutil.which("ncu") or shutil.which("ncu", path="/usr/local/cuda/bin") or pytest.skip("needs ncu")
    profile = (
        ncu,
        "-k",
        "rms_norm",
        "-c",
        1,
        "--section",
        "LaunchStats",
        "--import-source",
        "yes",
        "-o",
        tmp_path / "p",
    )
    done = gpu.execute(
        *profile,
        gpu.build / "bin/autotune",
        "check",
        RMS_NORM,
        "--shape",
        "1x64",
        "--timeout",
        "1m",
        code=None,
        cwd=tmp_path,
    )
    if "ERR_NVGPUCTRPERM" in done.stdout:
        pytest.skip("needs the permission to profile")
    assert done.returncode == 0, done.stdout
    page = gpu.execute(ncu, "-i", tmp_path / "p.ncu-rep", "--page", "source", "--print-source", "cuda,sass", "--csv")
    number = line_of(RMS_NORM.with_suffix(".cu"), "rsqrtf")
    assert re.search(rf'^"{number}",.*rsqrtf.*\n(.*\n){{0,12}}.*MUFU.RSQ', page.stdout, re.M), page.stdout
