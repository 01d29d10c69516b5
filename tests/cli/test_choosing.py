"""Which variant a key gets when other keys are tuned, how often that is decided, and preparing a range."""

import sqlite3
import time
from contextlib import closing

import pytest
from libraries import COMPILED, FALLBACKS, NEIGHBOUR, WINNER, brief, library, served
from picks import copy_pick, count, edit, tune

ORIGINS = {"winner": WINNER, "neighbour": NEIGHBOUR, "compiled": COMPILED}
SHAPES = ["rows=1", "rows=8", "rows=16", "rows=24", "rows=64", "rows=65", "rows=4096"]


def choices(machine, script, shapes=SHAPES, **options):
    with library(machine) as full:
        return [brief(full.describe(script, shape, **options)) for shape in shapes]


def await_compiles(log, wanted):
    """Until so many have begun."""
    deadline = time.monotonic() + 30
    while not (log.exists() and len(log.read_text()) == wanted):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_only_a_near_bucket_borrows_and_show_agrees(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    tune(stand_in, script)
    default, borrowed = (COMPILED, 64), (NEIGHBOUR, 128)
    wanted = [default, default, borrowed, (WINNER, 128), borrowed, default, default]
    assert choices(stand_in, script) == wanted
    shown = stand_in.json("show", script, *(f"--shape={shape}" for shape in SHAPES))
    assert [(ORIGINS[entry["origin"]], entry["variant"]["threads"]) for entry in shown] == wanted


def test_a_far_bucket_borrows_where_nothing_can_be_compiled(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    tune(stand_in, script)
    assert brief(served(stand_in, script, "rows=4096", forbid=COMPILED)) == (NEIGHBOUR, 128)
    assert brief(served(stand_in, "pick", "rows=4096", "kernwright_rt")) == (NEIGHBOUR, 128)
    with library(stand_in, KERNWRIGHT_NVRTC="/nowhere") as full:
        answer = full.describe(script, "rows=4096")
        assert brief(answer) == (NEIGHBOUR, 128) and "/nowhere" in answer["note"]
        assert "/nowhere" in full.describe(script, "rows=8,cols=4")["error"]


@pytest.mark.parametrize(
    "rule",
    [
        'prune = function(_, v, bounds) return v.threads == 128 and bounds.rows.max > 32 and "too many" end,',
        "default = function(_, bounds) return { slack = bounds.rows.max > 32 and 1 or 0 } end,",
    ],
)
def test_the_script_says_where_a_winner_stops_being_near(stand_in, tmp_path, rule):
    script = copy_pick(tmp_path, slack="0, 1")
    edit(script, "repeatable = true,", rule)
    tune(stand_in, script)
    assert choices(stand_in, script, ["rows=16", "rows=64"]) == [(NEIGHBOUR, 128), (COMPILED, 64)]


def test_a_variant_that_does_not_load_gives_way_to_the_nearest_that_does(stand_in, tmp_path):
    with library(stand_in, STAND_IN_THREADS=128) as full:
        answer = full.describe(copy_pick(tmp_path, threads="256, 128"), "rows=24")
    assert brief(answer) == (COMPILED, 128) and "threads=256" in answer["note"]


@pytest.mark.parametrize("name", ["kernwright", "kernwright_rt"])
def test_a_loaded_bucket_needs_no_database(stand_in, tmp_path, name):
    script = copy_pick(tmp_path)
    tune(stand_in, script)
    with library(stand_in, name) as opened, closing(sqlite3.connect(stand_in.db, isolation_level=None)) as rival:
        for kernel in ["pick", script][: 1 + (name == "kernwright")]:
            first = opened.describe(kernel, "rows=20")
            rival.execute("BEGIN EXCLUSIVE")
            for shape in "rows=21", "rows=32,pages=7", "rows=20":
                assert opened.describe(kernel, shape) == first
            rival.execute("COMMIT")


def test_a_new_winner_is_seen_on_request(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    with library(stand_in) as full:
        for shape in "rows=20", "rows=100":
            assert brief(full.describe(script, shape)) == (COMPILED, 64)
        assert "has no winner" in full.describe(script, "rows=21", forbid=FALLBACKS)["error"]
        stand_in.autotune(script, "--shape", "rows=24", "--shape", "rows=120")
        assert brief(full.describe(script, "rows=21")) == (COMPILED, 64)
        assert brief(full.describe(script, "rows=22", forbid=FALLBACKS)) == (WINNER, 128)
        assert brief(full.describe(script, "rows=20")) == (WINNER, 128)
        full.refresh()
        assert brief(full.describe(script, "rows=101")) == (WINNER, 128)


def test_a_compile_holds_up_no_other_resolve(stand_in, tmp_path):
    script, compiles, hold = copy_pick(tmp_path), tmp_path / "compiles", tmp_path / "compiles.hold"
    tune(stand_in, script)
    hold.touch()
    with library(stand_in, NVRTC_COUNT=compiles) as full:
        for _ in range(3):
            full.describe_in_background(script, "rows=24,cols=16")
        await_compiles(compiles, 1)
        assert [brief(full.describe(script, shape)) for shape in ("rows=24", "rows=60", "rows=500")] == [
            (WINNER, 128),
            (NEIGHBOUR, 128),
            (COMPILED, 64),
        ]
        hold.unlink()
        assert brief(full.describe(script, "rows=24,cols=16")) == (COMPILED, 64)
    assert compiles.read_text() == "."


def test_preparing_compiles_each_variant_once_and_at_once(stand_in, tmp_path):
    script, compiles, hold = copy_pick(tmp_path), tmp_path / "compiles", tmp_path / "compiles.hold"
    edit(
        script, "repeatable = true,", "default = function(_, b) return { threads = b.rows.max > 1 and 128 or 64 } end,"
    )
    hold.touch()
    with library(stand_in, NVRTC_COUNT=compiles, KERNWRIGHT_MISSES=tmp_path / "misses") as full:
        print(f'["prepare", ["{script}", "rows=1..512"], {{}}]', file=full.process.stdin, flush=True)
        await_compiles(compiles, 2)
        hold.unlink()
        assert full.process.stdout.readline() == "null\n"
        assert count(stand_in, "run") == 0 and list((tmp_path / "misses").iterdir()) == []

        stand_in.sql("DELETE FROM cubin")
        assert {brief(full.describe(script, f"rows={rows}")) for rows in range(2, 513, 17)} == {(COMPILED, 128)}
        assert compiles.read_text() == ".." and (tmp_path / "misses/pick.csv").exists()


def test_what_preparing_refuses(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    with library(stand_in) as full:
        assert "only a bucketed dimension takes a range" in full.prepare(script, "rows=1,cols=1..9")
        assert 'did you mean "rows"' in full.prepare(script, "row=1..9")
        edit(script, "shape = { rows,", 'shape = { dim.bucket("a"), dim.bucket("b"), rows,')
        assert "limit of 4096" in full.prepare(script, "a=1..1000000,b=1..1000000,rows=1..1000000")
    stand_in.autotune("build", copy_pick(tmp_path), "--shape", "rows=1..8")
    with library(stand_in, "kernwright_rt") as small:
        assert small.prepare("pick", "rows=1..8") is None
        assert "no winner or fallback for pick rows=9..16" in small.prepare("pick", "rows=1..64")
