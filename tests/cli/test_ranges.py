"""When a search ends, what keys share of their compiles and trials, and the account of the time."""

import re

from picks import DEFAULT, SHAPE, add_idle_parameters, copy_pick, count, edit, trials, tried, tune


def show_in_source(script, expression):
    edit(script.with_suffix(".cu"), '#include "pick.cuh"', f'#include "pick.cuh"\n// ${{{expression}}}')


def test_only_the_default_search_ends_when_the_gains_stop(stand_in, tmp_path):
    script = copy_pick(tmp_path, threads="64", more=add_idle_parameters(2, 9))
    shape = "rows=1,cols=1"
    result = tune(stand_in, script, shape=shape)
    assert result["settled"] and 24 < result["trials"] < 81
    assert len(trials(stand_in, "final")) == 8
    result = tune(stand_in, script, "--force", "--budget", "5m", shape=shape)
    assert (result["settled"], result["trials"]) == (False, 81)


def test_one_source_is_compiled_once_for_all_plans_and_buckets(stand_in, tmp_path):
    script = copy_pick(tmp_path, slack="0, 1")
    show_in_source(script, "v.threads")
    results = stand_in.json(script, "--shape", "rows=1..4")
    assert [result["trials"] for result in results] == [4, 4, 4]
    assert [result["spent"]["compiles"] for result in results] == [3, 0, 0]  # two sources, and the reference
    assert count(stand_in, "cubin") == 4 + 2  # each plan has its own; so have the reference and the tuner's kernels

    # A cubin that shared a compile is the one that a compile of its own gives.
    before = stand_in.sql("SELECT hash, checksum FROM cubin ORDER BY hash")
    for threads in 64, 128:
        stand_in.json(
            "build", script, "--shape", "rows=1", "--set", f"threads={threads},slack=1", "--db", tmp_path / "own.db"
        )
    stand_in.json("merge", tmp_path / "own.db")
    assert stand_in.sql("SELECT hash, checksum FROM cubin ORDER BY hash") == before


def test_a_bucket_starts_from_what_its_neighbour_found(stand_in, tmp_path):
    script = copy_pick(tmp_path, threads="64, 32, 96, 128, 256, 512", slack="0, 1, 2", more=add_idle_parameters(2, 3))
    tune(stand_in, script, "--trials", "30", shape="rows=1,cols=1")
    stand_in.sql("DELETE FROM winner")  # so that only its trials can help

    def share_of_fastest(*words):
        tune(stand_in, script, "--trials", "5", *words, shape="rows=2,cols=1")
        stand_in.sql("DELETE FROM winner")
        return sum(variant["threads"] == 128 for variant in tried(stand_in)[1:]) / 4

    assert share_of_fastest() >= 0.5
    assert share_of_fastest("--timing", "warm") < 0.5  # times of another kind are not borrowed


def test_a_fast_variant_is_carried_along_the_default(stand_in, tmp_path):
    script = copy_pick(tmp_path, slack="0, 1, 2")
    default = "default = function(_, bounds) return { slack = bounds.rows.max } end,"
    edit(script, "repeatable = true,", f"repeatable = true, {default}")
    tune(stand_in, script, shape="rows=1")
    tune(stand_in, script, "--trials", "3", shape="rows=2")
    assert tried(stand_in)[0] == DEFAULT | {"slack": 2}
    assert {"threads": 128, "slack": 2} in tried(stand_in)


def test_a_number_that_follows_the_bucket_is_tried_around_its_default(stand_in, tmp_path):
    script = copy_pick(tmp_path, threads="64", slack="0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11")
    default = "default = function(_, bounds) return { slack = min(bounds.rows.max, 11) } end,"
    edit(script, "repeatable = true,", f"repeatable = true, {default}")
    tune(stand_in, script, shape="rows=4,cols=1")
    assert [variant["slack"] for variant in tried(stand_in)[:5]] == [4, 2, 3, 5, 6]


def test_the_next_key_is_compiled_ahead_unless_it_is_tuned(stand_in, tmp_path):
    script = copy_pick(tmp_path, threads="64")
    show_in_source(script, "s.cols")
    shapes = [word for cols in (1, 2) for word in ("--shape", f"rows=1,cols={cols}")]
    tune(stand_in, script, shape="rows=1,cols=2")
    stand_in.sql("DELETE FROM cubin WHERE id NOT IN (SELECT cubin_id FROM winner)")
    first, second = stand_in.json(script, *shapes)
    assert second["from_database"] and first["spent"]["compiles"] == 2

    first, second = stand_in.json(script, *shapes, "--db", tmp_path / "empty.db")
    assert first["spent"]["compiles"] + second["spent"]["compiles"] == 4


def test_the_time_is_accounted_for(stand_in, tmp_path):
    script = copy_pick(tmp_path, threads="64")
    result = tune(stand_in, script, STAND_IN_SLEEP_US=1000)
    spent = result["spent"]
    assert spent["timing_seconds"] > 0.04 and spent["checking_seconds"] > 0 and spent["compile_core_seconds"] > 0
    assert spent["compiling_seconds"] + spent["checking_seconds"] + spent["timing_seconds"] < result["seconds"]
    said = stand_in.autotune(script, *SHAPE, "--force").stdout
    assert re.search(r"time: \S+ s compiling, \S+ s checking, \S+ s timing, \S+ s other; 0 compiles", said)
