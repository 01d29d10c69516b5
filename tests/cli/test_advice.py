"""The profile that `inspect` advises is one that the named kernel takes."""

import struct

import pytest
from picks import copy_pick, edit, refusal


@pytest.fixture
def saved(tmp_path):
    def save(rows):
        header = str({"descr": "<i4", "fortran_order": False, "shape": (len(rows), len(rows[0]))}).encode() + b"\n"
        values = b"".join(struct.pack(f"<{len(row)}i", *row) for row in rows)
        (tmp_path / "rows.npy").write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + values)
        return tmp_path / "rows.npy"

    return save


def page_table(lengths, padding=-1):
    return [[1 + 256 * row + 77 * i % 256 if i < n else padding for i in range(256)] for row, n in enumerate(lengths)]


@pytest.mark.parametrize("padding", [-1, 0])
@pytest.mark.parametrize(
    ("lengths", "profile"), [([256] * 4, "full"), ([256, 40, 90, 170], "ragged"), ([256, 3, 20, 9], "short")]
)
def test_a_page_table(no_gpu, saved, lengths, profile, padding):
    assert no_gpu.json("inspect", "indexer", saved(page_table(lengths, padding)))["profile"] == profile


def test_lengths(no_gpu, saved):
    assert no_gpu.json("inspect", "topk", saved([[4000, 4096]]))["profile"] == "normal"
    assert "tune with  --profile ragged\n" in no_gpu.autotune("inspect", "topk", saved([[300, 4096]])).stdout


def test_no_kernel_is_advised_a_profile_that_it_lacks(no_gpu, saved):
    path = saved(page_table([256] * 4))
    advised = {}
    for kernel in no_gpu.json("list"):
        advised[kernel["name"]] = no_gpu.json("inspect", kernel["name"], path)["profile"]
        assert advised[kernel["name"]] in [*kernel["profiles"], None]
    assert advised["sparse_attention"] == no_gpu.json("inspect", path)["profile"] == "scattered"


def test_a_script_of_ones_own(no_gpu, saved, tmp_path):
    script, path = copy_pick(tmp_path), saved([[0, 0, 0]])
    assert "tune with  --input NAME=FILE" in no_gpu.autotune("inspect", script, path).stdout

    edit(script, "repeatable = true,", 'advise = function(p) return p.unique == 1 and "first" or "wide" end,')
    assert no_gpu.json("inspect", script, path)["profile"] == "first"
    (tmp_path / "sweep.lua").write_text("return tuner.inspect({ 0, 0 }, arg[1]).profile")
    assert no_gpu.json("run", tmp_path / "sweep.lua", script) == "first"
    assert 'advise() names "wide", which is not a profile' in refusal(no_gpu, "inspect", script, saved([[0, 1]]))
