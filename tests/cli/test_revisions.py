"""What an edit does to winners and builds, and what a script displaces."""

import json
from dataclasses import replace

import pytest
from libraries import COMPILED, FALLBACKS, NEIGHBOUR, UNTIMED, WINNER, brief, served
from picks import DEFAULT, FASTEST, KEY, SHAPE, copy_pick, count, edit, refusal, tune

from scripts import fill

HARMLESS = {
    "a comment in the script": ("pick.lua", "-- out[r]", "-- Edited.\n-- out[r]"),
    "a comment in a header": ("pick.cuh", "#pragma once", "#pragma once\n/* Edited.\n */"),
    "a name": ("pick.cuh", "valid", "is_valid"),
    "another function": (
        "pick.cu",
        '"pick.cuh"\n',
        '"pick.cuh"\nextern "C" __global__ void more(int* a) { *a = 1; }\n',
    ),
    "a new parameter": ("pick.lua", '{ "slack", { 0 } },', '{ "slack", { 0 } }, { "idle", { 0, 1 } },'),
}
OTHER_CHECKS = {
    "the reference": ("pick.cuh", "const double value =", "const float value ="),
    "a generator": ("pick.cuh", "7 * row", "5 * row"),
    "a tolerance": ("pick.lua", "abs = 1e-5", "abs = 2e-5"),
    "a hostile input": ("pick.lua", '{ "holes", generator(2) }', '{ "holes", generator(2) }, { "zero", generator(1) }'),
}


def apply(tmp_path, name, old, new):
    edit(tmp_path / name, old, new)


@pytest.mark.parametrize("change", HARMLESS)
def test_a_harmless_edit_loses_no_winner(stand_in, tmp_path, change):
    script, deployed = copy_pick(tmp_path), replace(stand_in, db=tmp_path / "deployed.db")
    first, *_ = stand_in.json(script, *SHAPE, "--shape", "rows=3", "--shape", "rows=500")
    stand_in.autotune("build", script, "--shape", "rows=9", "--set", "threads=256")
    trials = count(stand_in, "trial")
    apply(tmp_path, *HARMLESS[change])

    assert [entry["stale"] for entry in stand_in.json("show", script)] == [False] * 4
    (shown,) = stand_in.json("show", script, *SHAPE)
    assert (shown["origin"], shown["median_us"]) == ("winner", first["median_us"])
    assert "3 winners and 1 build" in stand_in.autotune("build", script, "--shape", "rows=100").stderr
    result = stand_in.json("export", "-o", deployed.db)
    assert [result[name] for name in ("winners", "builds", "unchecked", "left_behind")] == [3, 2, 0, []]
    assert brief(served(deployed, "pick", "rows=500", "kernwright_rt")) == (WINNER, 128)
    assert brief(served(deployed, "pick", "rows=9", "kernwright_rt")) == (UNTIMED, 256)
    again = tune(stand_in, script)
    assert (again["from_database"], again["median_us"], count(stand_in, "trial")) == (True, first["median_us"], trials)
    assert len(stand_in.json("show")) == 5


def test_a_comment_loses_no_code_of_an_anonymous_namespace(compiler, tmp_path):
    script = fill(tmp_path)
    source = "namespace { __constant__ int c; __global__ void fill(int* y) { *y = c; } }\n"
    for text in source, "// Edited.\n" + source:
        (tmp_path / "fill.cu").write_text(text)
        done = compiler.autotune("build", script, "--shape", "n=1", NVRTC_CACHE=None)
    assert "1 build (n=1) carried over" in done.stderr


def test_the_library_carries_the_keys_that_it_resolves(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    tune(stand_in, script)
    stand_in.autotune("export", "-o", tmp_path / "deployed.db")
    apply(tmp_path, *HARMLESS["a comment in a header"])
    for machine in replace(stand_in, db=tmp_path / "deployed.db"), stand_in:
        assert brief(served(machine, script, "rows=24", forbid=FALLBACKS)) == (WINNER, 128)
    assert count(stand_in, "winner") == 2
    assert brief(served(stand_in, script, "rows=60")) == (NEIGHBOUR, 128)


@pytest.mark.parametrize("change", OTHER_CHECKS)
def test_other_checks_are_made_without_timing_again(stand_in, tmp_path, change):
    script, log = copy_pick(tmp_path), tmp_path / "log"
    first = tune(stand_in, script)
    apply(tmp_path, *OTHER_CHECKS[change])
    assert brief(served(stand_in, script, "rows=24")) == (UNTIMED, 128)
    stand_in.autotune("build", script, "--shape", "rows=100")
    assert "winner, unchecked" in stand_in.autotune("show", script).stdout
    assert "have not passed the checks" in stand_in.autotune("export", "-o", tmp_path / "out.db").stderr

    again = tune(stand_in, script, STAND_IN_FASTEST=64, STAND_IN_STEP_NS=900, STAND_IN_LOG=log)
    assert (again["variant"], again["median_us"], again["from_database"]) == (FASTEST, first["median_us"], True)
    assert not log.exists() and brief(served(stand_in, script, "rows=24")) == (WINNER, 128)


def test_a_winner_that_fails_the_new_checks_is_refuted(stand_in, tmp_path):
    script, shape = copy_pick(tmp_path), "rows=24,bug=hostile"
    edit(script, 'hostile = { { "holes", generator(2) } },', "--")
    assert tune(stand_in, script, shape=shape)["variant"] == FASTEST
    assert tune(stand_in, copy_pick(tmp_path), shape=shape)["variant"] == DEFAULT
    assert stand_in.sql("SELECT variant FROM winner") == [(json.dumps(DEFAULT, sort_keys=True, separators=",:"),)]


def test_only_the_variants_whose_code_changed_are_lost(stand_in, tmp_path):
    script, out = copy_pick(tmp_path), tmp_path / "out.db"
    tune(stand_in, script)
    tune(stand_in, script, shape="rows=500", STAND_IN_FASTEST=64)
    edit(script, "+ v.slack,", "+ (v.slack + v.threads // 128),")
    assert brief(served(stand_in, script, "rows=24")) == (COMPILED, 128)
    warning = stand_in.autotune("build", script, "--shape", "rows=100").stderr
    assert f'of "pick" for callers by name, with 1 winner ({KEY})' in warning
    assert "displaces" not in stand_in.autotune("build", script, "--shape", "rows=100").stderr

    done = stand_in.autotune("--json", "export", "-o", out)
    assert f"leaves behind 1 winner ({KEY}) of pick" in done.stderr
    result = json.loads(done.stdout)
    assert (result["winners"], [left["key"] for left in result["left_behind"]]) == (1, [KEY])


def test_an_export_with_winners_is_not_replaced_by_one_with_none(stand_in, tmp_path):
    script, out = copy_pick(tmp_path), tmp_path / "out.db"
    tune(stand_in, script)
    stand_in.autotune("export", "-o", out)
    before = out.read_bytes()
    edit(script, "+ v.slack,", "+ v.slack + 1,")
    stand_in.autotune("build", script, "--shape", "rows=100")
    assert "the new export would have none" in refusal(stand_in, "export", "-o", out, code=1)
    assert out.read_bytes() == before


def test_a_shard_from_before_an_edit_is_carried_by_the_export(stand_in, tmp_path):
    script, shard = copy_pick(tmp_path), replace(stand_in, db=tmp_path / "shard.db")
    tune(shard, script, shape="rows=500")
    apply(tmp_path, *HARMLESS["a comment in the script"])
    tune(stand_in, script)
    assert "displaces 1 winner (rows=257..512,cols=8)" in stand_in.autotune("merge", shard.db).stderr
    assert stand_in.json("export", script, "-o", tmp_path / "out.db")["winners"] == 2


def test_another_script_of_the_same_name_says_what_it_displaces(stand_in, tmp_path):
    tune(stand_in, copy_pick(tmp_path / "one"))
    other = copy_pick(tmp_path / "other")
    edit(other, "+ v.slack,", "+ v.slack + 1,")
    assert f'of "pick" for callers by name, with 1 winner ({KEY})' in stand_in.autotune(other, *SHAPE).stderr
    edit(other, 'name = "pick"', 'name = "topk"')
    for command in [], ["build"]:
        assert 'named "topk", as a built-in kernel is' in stand_in.autotune(*command, other, *SHAPE).stderr
