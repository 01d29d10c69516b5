"""The cmocka programs of tests/runtime, and the two libraries as a program sees them."""

import re

import pytest
from harness import BUILD, ROOT, Machine

PROGRAMS = sorted(path.stem for path in (ROOT / "tests/runtime").glob("test_*.c"))


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(either, name):
    assert "PASSED" in either.execute(either.build / "bin" / name).stderr


def test_every_kind_of_launch_runs_in_the_small_library_from_an_export(either, tmp_path):
    either.autotune(ROOT / "tests/kernels/filter.lua", "--shape", "5x40", "--trials", 1)
    either.autotune("export", "-o", tmp_path / "deployed.db")
    program = either.build / "bin/test_launches", either.build / "lib/libkernwright_rt.so"
    done = either.execute(*program, KERNWRIGHT_DB=tmp_path / "deployed.db", KERNWRIGHT_NVRTC="/nowhere")
    assert "[  PASSED  ] 4 test(s)" in done.stderr


def test_threads_do_not_race(tmp_path):
    machine = Machine(BUILD / "tsan", "stand_in", tmp_path / "test.db")
    # TSan cannot lay out its memory under the widest address randomisation.
    assert "PASSED" in machine.execute("setarch", "-R", machine.build / "bin/test_threads", NVRTC_CACHE=None).stderr


@pytest.mark.parametrize("library", ["kernwright", "kernwright_rt"])
def test_only_the_header_is_exported(no_gpu, library):
    declared = set(re.findall(r"^KW_API [^(]*?(kw_\w+)\(", (ROOT / "runtime/include/kernwright.h").read_text(), re.M))
    symbols = no_gpu.execute("nm", "-D", "--defined-only", BUILD / f"lib/lib{library}.so").stdout
    assert {line.split()[-1] for line in symbols.splitlines()} == declared


def test_the_small_library_has_no_lua_and_no_nvrtc():
    contents = (BUILD / "lib/libkernwright_rt.so").read_bytes()
    assert b"liblua" not in contents and b"libnvrtc" not in contents
    assert b"liblua" in (BUILD / "lib/libkernwright.so").read_bytes()


def test_the_small_library_only_reads(stand_in):
    example = stand_in.build / "bin/attention"
    assert "there is no database at" in stand_in.execute(example, code=1).stderr
    assert not stand_in.db.exists()

    stand_in.autotune("build", "--shape", "tokens=64")
    assert "has no winner or fallback for sparse_attention tokens=7..8" in stand_in.execute(example, code=1).stderr

    stand_in.autotune("build", "--shape", "tokens=8")
    before = stand_in.db.read_bytes()
    done = stand_in.execute(example, code=1, KERNWRIGHT_NVRTC="/nowhere")
    assert (
        "a fallback: worst row error inf" in done.stdout
    )  # the stand-in computes no attention, and the example sees it
    assert stand_in.db.read_bytes() == before
