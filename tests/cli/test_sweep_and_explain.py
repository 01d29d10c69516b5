"""autotune sweep and autotune explain. tests/unit/test_explain.c has the verdicts."""

import os

import pytest
from harness import PICK
from picks import FASTEST, SHAPE, copy_pick, count, edit, refusal, tune, winners


def test_a_sweep_tunes_first_and_then_leaves_the_winner_alone(either, tmp_path):
    sweep = either.json("sweep", copy_pick(tmp_path), *SHAPE, "--vary", "threads=48,64,96")
    assert winners(either) == [sweep["base"]["variant"]]
    outcomes = [(point["set"]["threads"], point["outcome"]) for point in sweep["points"]]
    assert outcomes == [(48, "declined"), (64, "ok"), (96, "ok")]
    assert sweep["points"][0]["message"] == "threads must be whole warps"
    assert sweep["points"][2]["ratio"] == pytest.approx(sweep["points"][2]["median_us"] / sweep["base"]["median_us"])


def test_a_grid_marks_what_exceeds_the_noise(stand_in, tmp_path):
    script = copy_pick(tmp_path, slack="0, 1")
    tune(stand_in, script)
    words = ("sweep", script, *SHAPE, "--vary", "threads", "--vary", "slack=0,1")
    points = stand_in.json(*words, STAND_IN_FASTEST=64)["points"]
    marks = [(*point["set"].values(), point["beyond_noise"]) for point in points]
    assert marks == [(64, 0, True), (64, 1, True), (128, 0, False), (128, 1, False)]
    assert points[0]["ratio"] < 1 and winners(stand_in) == [FASTEST]

    text = stand_in.autotune("sweep", script, *SHAPE, "--vary", "threads", "--set", "slack=1").stdout
    rows = [line.split() for line in text.splitlines() if "#" in line]
    assert [(row[0], row[1], "*" in row) for row in rows] == [("1", "64", True), ("1", "128", False)]


def test_a_point_that_declines_moves_the_other_parameters(stand_in, tmp_path):
    script = copy_pick(tmp_path, slack="0, 1")
    edit(script, "return v.threads % 32", 'return v.threads == 64 and v.slack == 0 and "no" or v.threads % 32')
    (point,) = stand_in.json("sweep", script, *SHAPE, "--vary", "threads=64")["points"]
    assert (point["outcome"], point["also_changed"]) == ("ok", {"slack": 1})


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--vary", "thread=64"], 'did you mean "threads"'),
        (["--vary", "threads="], "has no values"),
        (["--vary", "threads=2000"], "threads"),
        (["--vary", "slack", "--set", "slack=1"], "twice"),
        (["--vary", "slack", "--vary", "threads=" + ",".join(map(str, range(1, 600)))], "fewer than 1024 points"),
    ],
)
def test_a_bad_sweep_is_refused_before_tuning(stand_in, words, expected):
    assert expected in refusal(stand_in, "sweep", PICK, *SHAPE, *words)
    assert count(stand_in, "run") == 0


def test_explain_sets_the_winner_beside_its_floors(either, tmp_path):
    result = either.json("explain", copy_pick(tmp_path), *SHAPE)
    assert winners(either) == [result["variant"]]
    assert (result["probe"], result["timing"]) == ("stream", "cold") and "tflop_per_s" not in result
    gather, finish = result["launches"]
    assert (gather["function"], finish["function"]) == ("pick_gather", "pick_finish")
    assert gather["blocks"] == -(-24 * 8 // gather["threads"]) and gather["registers"] > 0
    assert 0 < gather["occupancy"] < 1
    (floors,) = either.sql("SELECT launch_ns / 1e3, floor_ns / 1e3 FROM run WHERE purpose = 'explain'")
    assert floors == pytest.approx((result["launch_us"], result["probe_us"])) and min(floors) > 0


def test_explain_uses_the_scripts_probe_and_cost(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    additions = """
      cost = function(s, valid) return { bytes = 100 * valid.picks, flops = 1e6 * s.rows } end,
      probe = function(s)
        return { launch("make_picks", { grid = 500, block = 128, args = { workspace(4), 0, s.pages, 0, 0 } }) }
      end,"""
    edit(script, "repeatable = true,", "repeatable = true," + additions)
    result = stand_in.json("explain", script, *SHAPE, "--set", "threads=64")
    assert (result["variant"]["threads"], result["probe"]) == (64, "script")
    # The stand-in charges 1000 ns a launch, 1 ns a block, and 200 ns for each doubling away from 128 threads.
    assert (result["probe_us"], result["median_us"]) == pytest.approx((1.5, 2.406))
    assert (result["gb_per_s"], result["tflop_per_s"]) == pytest.approx((2400 / 2406, 24 / 2.406))
    assert result["launches"][0]["occupancy"] == pytest.approx(3 * 64 / (4 * 2048))
    assert "(crashed)" in refusal(stand_in, "explain", script, *SHAPE, code=1, STAND_IN_BROKEN=128)


def test_explain_times_each_launch_and_the_tensor_cores(stand_in, tmp_path):
    script = copy_pick(tmp_path, threads="128")
    edit(script, "args = finish }),", 'args = finish }), launch("multiply", { grid = 9000, block = 128 }),')
    edit(script, "repeatable = true,", "cost = function() return { flops = 4e6 } end,")
    with (tmp_path / "pick.cu").open("a") as template:
        template.write("""extern "C" __global__ void multiply() {
            asm volatile("{ .reg .b32 r; mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {r,r}, {r,r}, {r}, {r,r}; }");
        }""")
    result = stand_in.json("explain", script, *SHAPE)
    assert [launch["us"] for launch in result["launches"]] == pytest.approx([1.002, 1.002, 10])
    assert "The longest launch is multiply" in result["verdict"] and "Occupancy" not in result["verdict"]
    # Its 4 blocks of 512 threads do 2^30 FLOPs each, and take the stand-in 203 ns more than an empty launch.
    assert (result["ceiling_type"], result["ceiling_tflop_per_s"]) == ("f16", pytest.approx(2**32 / 203e3, rel=1e-3))


def test_a_script_with_no_reference_is_explained_but_not_tuned(stand_in, tmp_path):
    script = copy_pick(tmp_path, threads="64")
    tune(stand_in, script)
    edit(script, "return kernel({", "return (function(spec) spec.reference = nil return kernel(spec) end)({")
    assert stand_in.json("explain", script, *SHAPE)["variant"]["threads"] == 64
    assert "kernel.tune(..., reference=function)" in refusal(stand_in, script, "--shape", "rows=99")


def test_the_ncu_line_survives_a_shell(stand_in, tmp_path):
    folder = tmp_path / 'it\'s $HOME; a "b" `c` *'
    script = copy_pick(folder, threads="64")
    ncu = tmp_path / "ncu"
    ncu.write_text('#!/bin/sh\nprintf "%s\\n" "$@" >&2\nwhile [ "$1" != yes ]; do shift; done\nshift\nexec "$@"\n')
    ncu.chmod(0o755)
    words = ("--db", folder / "own.db", "--shape", "rows = 24, cols=8", "--timing", "warm")
    line = stand_in.autotune("explain", script, *words).stdout.splitlines()[-1]

    done = stand_in.execute("sh", "-c", line, PATH=f"{tmp_path}:{os.environ['PATH']}")
    passed = done.stderr.splitlines()
    assert {"regex:^(pick_gather|pick_finish)$", str(script), *map(str, words)} <= set(passed)
    assert "variant: threads=64,slack=0" in done.stdout and "tuning" not in done.stderr.split()
