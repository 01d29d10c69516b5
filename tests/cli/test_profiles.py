"""--profile and --input."""

import json
import struct

import numpy as np
import pytest
from harness import PICK
from picks import FASTEST, SHAPE, copy_pick, count, edit, numbers, refusal, tune

PICKS = np.array([5, 6, 7, -1, 63, 5] * 4)


def save_npy(folder, values):
    np.save(folder / "picks.npy", values)
    return folder / "picks.npy"


def save_safetensors(folder, values):
    data = values.astype("<i8").tobytes()
    header = json.dumps({"mine": {"dtype": "I64", "shape": values.shape, "data_offsets": [0, len(data)]}}).encode()
    (folder / "picks.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + data)
    return f"{folder}/picks.safetensors:mine"


def test_a_generated_profile_has_its_own_inputs_and_winner(stand_in, tmp_path):
    script, log = copy_pick(tmp_path), tmp_path / "log"
    first = tune(stand_in, script, "--profile", "first", STAND_IN_LOG=log, STAND_IN_FASTEST=64)
    assert (first["profile"], first["variant"]["threads"]) == ("first", 64)
    assert all(picks == [0] * 24 for picks in numbers(log))
    assert tune(stand_in, script, "--profile", "spread")["profile"] == "default"
    stored = stand_in.sql("SELECT profile, variant ->> 'threads' FROM winner ORDER BY profile")
    assert stored == [("default", 128), ("first", 64)]


@pytest.mark.parametrize("save", [save_npy, save_safetensors])
def test_given_values_reach_the_kernel_with_their_pages_moved(stand_in, tmp_path, save):
    log = tmp_path / "log"
    given = save(tmp_path, PICKS.astype(">i4"))
    tune(stand_in, copy_pick(tmp_path, threads="64"), "--input", f"picks={given}", STAND_IN_LOG=log)
    sets = np.array(numbers(log))
    assert (sets[0] == PICKS).all()
    assert (sets[:, PICKS < 0] == -1).all() and sets.max() < 64
    shifts = (sets - PICKS)[:, PICKS >= 0] % 64
    assert (shifts == shifts[:, :1]).all() and len(set(shifts[:, 0])) == 4


def test_a_profile_of_ones_own(either, tmp_path):
    script, mine = copy_pick(tmp_path), ("--profile", "mine")
    assert "needs --input" in refusal(either, script, *SHAPE, *mine)
    given = ("--input", f"picks={save_npy(tmp_path, PICKS)}")
    assert tune(either, script, *mine, *given)["profile"] == "mine"
    assert tune(either, script, *mine, *given)["from_database"]
    assert tune(either, script, *mine)["from_database"]
    save_npy(tmp_path, PICKS[::-1])
    assert not tune(either, script, *mine, *given)["from_database"]
    assert count(either, "winner") == 1


def test_entries_past_the_cache_become_padding(stand_in, tmp_path):
    log, given = tmp_path / "log", f"picks={save_npy(tmp_path, PICKS)}"
    script = copy_pick(tmp_path, threads="64")
    done = stand_in.autotune(script, "--shape", "rows=24,pages=32", "--input", given, STAND_IN_LOG=log)
    assert done.stderr.count('4 entries of "picks" point past pages=32') == 1
    assert all(picks[4] == -1 for picks in numbers(log))


@pytest.mark.parametrize(
    ("values", "words", "expected"),
    [
        (PICKS[:20], [], "are 20, but this shape needs 24"),
        (PICKS, ["--shape", "rows=35"], "are 24, but this shape needs 35"),
        (PICKS + 2**40, [], "does not fit in 32 bits"),
        (PICKS.astype(np.float32), [], "picks.npy"),
        (np.tile(PICKS, (65, 1)), [], "more batches than the limit of 64"),
        (PICKS[:16], ["--input", "picks=picks.npy"], 'in batch 1, the values for "picks" are 16, but'),
        (PICKS, ["--input", "pick=picks.npy"], 'did you mean "picks"'),
        (PICKS, ["--input", "source=picks.npy"], 'no steering input "source"'),
    ],
)
def test_values_that_do_not_fit_are_refused_before_any_work(stand_in, tmp_path, values, words, expected):
    save_npy(tmp_path, values)
    assert expected in refusal(stand_in, PICK, *SHAPE, "--input", "picks=picks.npy", *words, cwd=tmp_path)
    assert not stand_in.db.exists()


@pytest.mark.parametrize("save", [save_npy, save_safetensors])
def test_a_truncated_file_is_refused_by_name(stand_in, tmp_path, save):
    given = save(tmp_path, PICKS)
    (path,) = tmp_path.glob("picks.*")
    path.write_bytes(path.read_bytes()[:-5])
    assert path.name in refusal(stand_in, PICK, *SHAPE, "--input", f"picks={given}")


def test_a_profile_that_refuses_the_shape_stops_no_other(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    edit(script, '{ "first", generator(1) }', '{ "first", function() error("not for this shape") end }')
    assert tune(stand_in, script)["variant"] == FASTEST
    assert "not for this shape" in refusal(stand_in, script, *SHAPE, "--profile", "first")
