"""Several recorded batches for one key."""

import numpy as np
from harness import PICK
from picks import KEY, SHAPE, copy_pick, edit, numbers, refusal, trials, tune


def given(folder, *batches, name="picks"):
    paths = [folder / f"{name}{number}.npy" for number in range(len(batches))]
    for path, batch in zip(paths, batches):
        np.save(path, batch)
    return [f"--input={name}={path}" for path in paths]


def test_the_winner_is_the_best_over_all_in_any_order(stand_in, tmp_path):
    """The stand-in charges 1 ns for a block. The default variant has 8 spare ones for each row that is missing."""
    script, small, large = copy_pick(tmp_path), np.arange(20), np.arange(32)
    edit(script, "+ v.slack,", "+ (v.threads == 64 and 8 * max(32 - s.rows, 0) or 0),")
    costs = {"STAND_IN_FASTEST": 64, "STAND_IN_STEP_NS": 20}
    alone = tune(stand_in, script, *given(tmp_path, large), shape=KEY, **costs)
    assert alone["variant"]["threads"] == 64

    both = tune(stand_in, script, *given(tmp_path, large, small), shape=KEY, **costs)
    times = {finalist["variant"]["threads"]: finalist["median_us"] for finalist in both["finalists"]}
    assert both["variant"]["threads"] == 128
    assert np.isclose(times[64], (2 * 1.004 + 2 * 1.099) / 2)
    assert tune(stand_in, script, *given(tmp_path, small, large), shape=KEY)["from_database"]
    mean_bytes = 4 * (64 * 8 + 26 * (1 + 8 + 2))
    assert stand_in.sql("SELECT bytes FROM run ORDER BY id")[-1] == (mean_bytes,)


def test_a_stack_is_a_batch_for_each_entry_and_all_are_timed_equally_often(stand_in, tmp_path):
    log, stack = tmp_path / "log", np.tile(np.arange(24), (3, 1))
    stack[1, :5], stack[2, :9] = -1, -1
    tune(stand_in, copy_pick(tmp_path, threads="64"), *given(tmp_path, stack), STAND_IN_LOG=log)
    holes, counts = np.unique([picks.count(-1) for picks in numbers(log)], return_counts=True)
    assert list(holes) == [0, 5, 9] and len(set(counts)) == 1


def test_a_finalist_is_checked_on_every_batch(either, tmp_path):
    script, batches = copy_pick(tmp_path), given(tmp_path, np.arange(24), np.arange(20) - 1)
    edit(script, 'hostile = { { "holes", generator(2) } },', "")
    assert tune(either, script, *batches, shape="rows=24,bug=hostile")["variant"]["threads"] == 64
    ((_, _, message),) = [trial for trial in trials(either, "final") if trial[1] == "wrong"]
    assert "rows=20,cols=8,pages=64,bug=hostile, on one of the given batches" in message


def test_each_input_is_given_for_each_batch(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    edit(script, 'scalar("scale"', 'input("ends", i32, { rows }, { steers = true }), scalar("scale"')
    picks, ends = given(tmp_path, np.arange(24), np.arange(20)), given(tmp_path, np.arange(24), name="ends")
    assert 'there are 2 batches, but only 1 of "ends"' in refusal(stand_in, script, *SHAPE, *picks, *ends)
    ends = given(tmp_path, np.arange(24), np.arange(19), name="ends")
    assert 'in batch 2, the values for "picks" are 20, but' in refusal(stand_in, script, *SHAPE, *picks, *ends)
    outside = given(tmp_path, np.arange(24), np.arange(33))
    assert 'in batch 2, the values for "picks" are 33' in refusal(stand_in, PICK, *SHAPE, *outside)
