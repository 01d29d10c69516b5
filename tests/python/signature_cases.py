"""Dimensions that are solved for, and the unsigned types. test_python.py runs this file in a process of its own."""

import cupy
import kernwright
import numpy as np
import pytest
from harness import ROOT
from kernwright._extents import evaluate, solve

segments = kernwright.load(ROOT / "tests/kernels/segments.lua")


def call(count, step, *scalars):
    ends, values = np.arange(count + 1, dtype=np.uint16) * step, np.arange(count * step, dtype=np.uint32) + 2**31
    want = values.astype(np.uint64).reshape(count, step).sum(axis=1)
    return segments(cupy.asarray(ends), cupy.asarray(values), *scalars).get(), want


def test_each_call_solves_for_its_own_sizes():
    for count, step in [(8, 3), (4, 1), (12, 5), (16, 2), (8, 7)]:
        got, want = call(count, step)
        assert got.dtype == np.uint64 and np.array_equal(got, want)
    for _ in range(2):
        with pytest.raises(ValueError, match="segments=6 is not allowed: segments is a multiple of 4"):
            call(6, 2)


def test_unsigned_and_boolean_scalars():
    got, want = call(8, 3, True, 2**32 - 1, 2**63 + 1)
    assert np.array_equal(got, ~(want + np.uint64(2**32 - 1)) ^ np.uint64(2**63 + 1))
    with pytest.raises(TypeError, match='"flips" must be an unsigned 64-bit integer, not -1'):
        call(8, 3, False, 0, -1)
    for scalars, words in [((2,), "negate=2 does not fit in bool"), ((False, -1), "start=-1 does not fit in u32")]:
        with pytest.raises(ValueError, match=words):
            call(8, 3, *scalars)


@pytest.mark.parametrize(
    ("expression", "is_unique"),
    [
        (["+", ["*", "n", "k"], 1], True),
        (["-", 100, "n"], True),
        (["-", "n", "k"], True),
        (["cdiv", ["*", 2, "n"], 8], True),
        (["//", "n", 8], False),
        (["//", 100, "n"], False),
        (["*", "n", 0], False),
        (["min", "n", 5], False),
    ],
)
def test_an_extent_is_solved_only_where_one_value_gives_it(expression, is_unique):
    extent = evaluate(expression, {"n": 12, "k": 3})
    assert solve(expression, extent, {"k": 3}, {"n": {"multiple_of": 4}, "k": {}}) == (12 if is_unique else None)
