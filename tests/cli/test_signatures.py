"""`multiple_of`, and the element types."""

import shutil

import pytest
from harness import ROOT

SEGMENTS = ROOT / "tests/kernels/segments.lua"
BUMP = ROOT / "tests/kernels/bump.lua"


def test_only_multiples_are_shapes(no_gpu):
    def refusal(shape):
        return no_gpu.autotune("build", SEGMENTS, "--shape", shape, code=2).stderr

    assert no_gpu.json("emit", SEGMENTS, "--shape", "segments=24")["key"] == "segments=20..32"
    assert no_gpu.json("emit", SEGMENTS, "--shape", "segments=516..1000")["key"] == "segments=516..1000"
    assert "segments=22 is not allowed: segments is a multiple of 4" in refusal("segments=22")
    assert "width=7 is not allowed" in refusal("segments=4,width=7")
    assert "holds no multiple of 4" in refusal("segments=5..7")
    assert "4 to 1000, multiples of 4" in no_gpu.autotune("list", SEGMENTS).stdout


def test_a_range_is_tuned_and_checked_at_multiples_alone(either):
    either.autotune(SEGMENTS, "--shape", "segments=1..18")  # the kernel traps at any other size
    keys = [key for (key,) in either.sql("SELECT shape FROM run ORDER BY id")]
    assert sorted(keys) == [f"segments={n},width=64" for n in (16, 4, 8)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("multiple_of = 0", "multiple_of of segments must be whole"),
        ("multiple_of = 4, default = 6", "segments is a multiple of 4, and 6 is not"),
        ("multiple_of = 4, edges = { 4, 10 }", "segments is a multiple of 4, and 10 is not"),
        ("multiple_of = 4, min = 5, max = 7", "no multiple of 4 lies within the limits of segments"),
    ],
)
def test_a_multiple_that_cannot_hold_names_its_line(no_gpu, tmp_path, options, words):
    script = tmp_path / "bad.lua"
    script.write_text(SEGMENTS.read_text().replace("multiple_of = 4, max = 1000", options))
    assert f"bad.lua:2: {words}" in no_gpu.autotune("list", script, code=None).stderr


@pytest.mark.parametrize(
    ("kind", "old", "new", "words"),
    [
        ("e5m2", 0x3C, 0x7C, "is inf, and the reference has 1;"),
        ("e5m2", 0x3C, 0x7B, "is 57344, and the reference has 1;"),
        ("e8m0", 127, 130, "is 8, and the reference has 1;"),
        ("e8m0", 127, 255, "is nan, and the reference has 1;"),
        ("bool", 1, 0, "is 0, and the reference has 1;"),
    ],
)
def test_the_tuner_fills_and_reads_each_type(either, tmp_path, kind, old, new, words):
    shutil.copy(SEGMENTS.with_suffix(".cuh"), tmp_path)
    script = tmp_path / "bump.lua"
    script.write_text(BUMP.read_text().replace("i32, 0", f"i32, {old}", 1).replace("i32, 0", f"i32, {new}"))
    done = either.autotune(script, "--shape", f"n=256,kind={kind}", code=1)
    assert words in done.stdout + done.stderr
