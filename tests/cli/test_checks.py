"""A variant that is wrong, faults or hangs is recorded as such and never wins."""

import pytest
from picks import DEFAULT, FASTEST, SHAPE, copy_pick, count, edit, refusal, trials, tune, winners

BUGS = [
    ("nothing", "search", "wrong", "192 of 192 elements fail"),
    ("partial", "search", "wrong", "out[23, 7]"),
    ("after", "search", "wrong", 'just after "out"'),
    ("before", "search", "wrong", 'just before "out"'),
    ("workspace", "search", "wrong", 'just after "workspace"'),
    ("input", "search", "wrong", 'changed the input "source"'),
    ("nan", "search", "wrong", "nan, and the reference has"),
    ("leftovers", "search", "wrong", "nan, and the reference has"),
    ("bits", "search", "wrong", "different bits"),
    ("faults", "search", "crashed", ""),
    ("traps", "search", "crashed", ""),
    ("forever", "search", "timeout", "did not end within 2 s"),
    ("syntax", "search", "compile_error", "pick.cu(3)"),
    ("params", "search", "compile_error", "pick_gather"),
    ("edge", "final", "wrong", "(at rows=17,"),
    ("outside", "final", "wrong", "(at rows=65,"),
    ("hostile", "final", "wrong", "on the hostile input holes"),
    ("stride", "final", "wrong", "with padded strides"),
]


@pytest.mark.parametrize(("bug", "stage", "outcome", "words"), BUGS, ids=[row[0] for row in BUGS])
def test_a_planted_bug_never_wins(either, tmp_path, bug, stage, outcome, words):
    """The bad variant runs between two right ones: the first leaves right answers behind, and the last must pass."""
    script = copy_pick(tmp_path, threads="32, 64, 128")
    order = ("--strategy", "exhaustive")
    result = tune(either, script, *order, "--timeout", "2s" if bug == "forever" else "60s", shape=f"rows=24,bug={bug}")

    assert [variant["threads"] for variant, _, _ in trials(either)] == [32, 128, 64]
    ((variant, recorded, message),) = [trial for trial in trials(either, stage) if trial[1] != "ok"]
    assert (variant, recorded) == (FASTEST, outcome) and words in message
    assert {name: number for name, number in result["outcomes"].items() if number} == {"ok": 2, outcome: 1}
    assert result["first_failure"].startswith(f"threads=128,slack=0 ({outcome}): ")
    assert sorted(finalist["variant"]["threads"] for finalist in result["finalists"]) == [32, 64]
    assert winners(either) == [result["variant"]] != [FASTEST]


def test_an_in_place_argument_is_restored_and_checked(stand_in, tmp_path):
    """Timing adds to `visits` many times over, so every later check passes only if it is put back."""
    script = copy_pick(tmp_path)
    assert tune(stand_in, script, shape="rows=24,bias=true")["outcomes"]["ok"] == 2
    twice = 'launch("pick_finish", { grid = grid, block = v.threads, args = finish }),'
    edit(script, twice, f"{twice} v.threads == 128 and {twice[:-1]} or nil,")
    result = tune(stand_in, script)
    assert result["variant"] == DEFAULT and "(wrong): visits[0]" in result["first_failure"]


def test_no_winner_is_recorded_when_every_variant_fails(stand_in, tmp_path):
    message = refusal(stand_in, copy_pick(tmp_path, threads="128"), "--shape", "rows=24,bug=edge", code=1)
    assert "no variant of pick passed" in message and "rows=17" in message
    assert winners(stand_in) == []


def test_a_reference_that_gives_nan_refutes_nothing(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    tune(stand_in, script)
    edit(script, '"pick_reference", { grid = cdiv(s.rows, 32)', '"pick_reference", { grid = 1')  # leaves its poison
    message = refusal(stand_in, script, *SHAPE, code=1)
    assert message.startswith("at rows=65,cols=8,pages=64 the reference gives NaN") and "out[32, 0]" in message
    assert count(stand_in, "refutation") == 0 and winners(stand_in) == [FASTEST] * 2
    assert "out[32, 0]" in stand_in.autotune("check", script, *SHAPE, code=1).stdout


def test_the_next_variants_get_their_turn_when_all_finalists_fail(stand_in, tmp_path):
    script = copy_pick(tmp_path, more='{ "idle", { 0, 1, 2, 3, 4, 5, 6, 7, 8 } },')
    result = tune(stand_in, script, shape="rows=24,bug=hostile")
    assert result["variant"]["threads"] == 64
    assert (result["outcomes"]["ok"], result["outcomes"]["wrong"]) == (9, 9)


def test_a_check_too_large_for_the_gpu_is_reported(stand_in, tmp_path):
    shape, room = "rows=256", 20_000  # `out` has 32 bytes a row, and 8 KiB of guards
    result = tune(stand_in, copy_pick(tmp_path), shape=shape, STAND_IN_MEMORY=room)
    assert result["unchecked"] == ["rows=513,cols=8,pages=64"]


def test_a_hostile_input_that_cannot_be_made_is_not_skipped(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    edit(script, '"make_picks", { grid = ', '"make_picks", { grid = kind == 2 and s.rows * (1 << 30) or ')
    assert "on the hostile input holes" in refusal(stand_in, script, *SHAPE)
    assert count(stand_in, "winner") == 0


def test_a_winner_can_launch_throughout_its_bucket(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    grid = "v.threads == 128 and { grid, 1 + 70000 * (s.rows // 32) } or grid"
    edit(script, '"pick_gather", { grid = grid,', f'"pick_gather", {{ grid = {grid},')
    result = tune(stand_in, script)
    assert result["variant"] == DEFAULT
    assert "(declined)" in result["first_failure"] and "(at rows=32," in result["first_failure"]
