"""A variant that a trial found wrong or crashing is never served again, and a sound one is never lost to damage."""

import json
import lzma
import shutil
from dataclasses import replace

import pytest
from harness import ROOT
from libraries import COMPILED, NEIGHBOUR, UNTIMED, WINNER, brief, library, served
from picks import DEFAULT, FASTEST, KEY, SHAPE, copy_pick, count, edit, refusal, tune, winners
from stored import contents


def other(machine, name):
    return replace(machine, db=machine.db.with_name(name))


def crash(machine, script, *words):
    return machine.autotune(script, *SHAPE, "--force", *words, STAND_IN_BROKEN=128)


@pytest.mark.parametrize("bug", ["partial", "faults", "edge"])
def test_a_refuted_default_is_never_served(stand_in, tmp_path, bug):
    script, shape = copy_pick(tmp_path, threads="128", slack="0, 1"), f"rows=24,bug={bug}"
    refusal(stand_in, script, "--shape", shape, "--trials", "2", code=1)
    stand_in.autotune("prune")
    edit(tmp_path / "pick.cuh", "#pragma once", "#pragma once // Edited.")
    with library(stand_in) as full:
        for asked in (
            {"shape": shape},
            {"shape": f"rows=900,bug={bug}", "profile": "first"},
            {"shape": shape, "device": 1},
        ):
            error = full.describe(script, **asked)["error"]
            assert (
                "no variant of pick can serve" in error and "threads=128,slack=0: it failed an earlier trial" in error
            )
    for command in "show", "build":
        assert "no variant of pick can serve" in refusal(stand_in, command, script, "--shape", shape, code=1)

    edit(script, '{ "threads", { 128 }', '{ "threads", { 128, 64 }')
    answer = served(stand_in, script, shape)
    assert brief(answer) == (COMPILED, 64) and "failed an earlier trial" in answer["note"]


def test_a_refuted_build_is_never_served(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    stand_in.autotune("build", script, "--shape", "rows=900", "--set", "threads=128")
    crash(stand_in, script)
    stand_in.autotune("export", "-o", tmp_path / "out.db")
    assert brief(served(other(stand_in, "out.db"), "pick", "rows=900", "kernwright_rt")) == (NEIGHBOUR, 64)
    assert "no library will load this build" in stand_in.autotune("build", script, *SHAPE, "--set=threads=128").stderr


def test_a_crash_drops_the_code_everywhere_on_that_device(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    stand_in.autotune(script, *SHAPE, "--shape", "rows=60")
    tune(stand_in, script, "--profile", "first")
    tune(stand_in, script, "--device", "1", shape="rows=60")
    assert "3 stored winners" in crash(stand_in, script).stderr
    with library(stand_in) as full:
        assert brief(full.describe(script, "rows=60")) == (NEIGHBOUR, 64)
        assert brief(full.describe(script, "rows=24", profile="first")) == (WINNER, 64)
        assert brief(full.describe(script, "rows=60", device=1)) == (WINNER, 128)

    later = tune(stand_in, script, shape="rows=60")  # though it would not crash now
    assert (later["variant"], later["outcomes"]["crashed"]) == (DEFAULT, 1)


@pytest.mark.parametrize("route", ["prune", "export", "merge"])
def test_it_stays_out_of_a_merge(stand_in, tmp_path, route):
    script, shard = copy_pick(tmp_path), other(stand_in, "shard.db")
    tune(shard, script)
    stand_in.autotune("merge", shard.db)
    crash(stand_in, script)
    tune(stand_in, script, "--force")
    stand_in.autotune("prune")
    into = stand_in if route == "prune" else other(stand_in, "into.db")
    if route == "export":
        stand_in.autotune("export", "-o", tmp_path / "out.db")
    if route != "prune":
        into.autotune("merge", tmp_path / "out.db" if route == "export" else stand_in.db)
    tune(shard, script, "--force")  # a later pass elsewhere proves nothing
    assert into.json("merge", shard.db)["refuted"] == 1
    assert winners(into) == [DEFAULT]


def test_a_timeout_counts_for_its_own_key_until_it_passes(stand_in, tmp_path):
    script = copy_pick(tmp_path, threads="128, 64")
    assert tune(stand_in, script, "--timeout", "1s", shape="rows=24,bug=forever")["variant"] == DEFAULT
    stand_in.sql("DELETE FROM winner")
    with library(stand_in) as full:
        assert brief(full.describe(script, "rows=24,bug=forever")) == (COMPILED, 64)
        assert brief(full.describe(script, "rows=900,bug=forever")) == (COMPILED, 128)

    crash(stand_in, script)
    stand_in.sql("UPDATE refutation SET outcome = 'timeout'")
    assert tune(stand_in, script, "--force")["variant"] == FASTEST
    assert brief(served(stand_in, script, "rows=24")) == (WINNER, 128)


def test_mending_the_reference_clears_what_it_refuted(stand_in, tmp_path):
    script, shard = copy_pick(tmp_path), other(stand_in, "shard.db")
    edit(script, 's.pages, "scale"', '1, "scale"')
    refusal(stand_in, script, *SHAPE, code=1)
    shutil.copy(stand_in.db, shard.db)
    copy_pick(tmp_path)
    assert "no variant of pick can serve" in served(stand_in, script, "rows=900")["error"]
    assert tune(stand_in, script, shape="rows=60")["outcomes"]["ok"] == 2
    assert stand_in.json("merge", shard.db)["refuted"] == 0
    assert [brief(served(stand_in, script, f"rows={rows}")) for rows in (60, 900)] == [(WINNER, 128), (COMPILED, 64)]


@pytest.mark.parametrize(
    "damage", ["cubin SET code = substr(code, 2) WHERE id IN (SELECT cubin_id FROM winner)", "winner SET seal = ''"]
)
def test_a_damaged_winner_does_not_displace_a_sound_one(stand_in, tmp_path, damage):
    script, fast, slow = copy_pick(tmp_path), other(stand_in, "fast.db"), other(stand_in, "slow.db")
    tune(fast, script)
    tune(slow, script, "--trials", "1", STAND_IN_FASTEST=256)
    fast.sql(f"UPDATE {damage}")
    shutil.copy(slow.db, stand_in.db)
    assert f"are damaged, such as pick {KEY}" in stand_in.autotune("merge", fast.db).stderr
    fast.autotune("merge", slow.db)
    for machine in stand_in, fast:
        assert brief(served(machine, "pick", "rows=24", "kernwright_rt")) == (WINNER, 64)


@pytest.mark.parametrize(
    ("damage", "asked"),
    [
        ("shape_key SET key = replace(key, 'cols=8', 'cols=9')", {"shape": "rows=24,cols=9"}),
        ("shape_key SET family = 'cols=9', key = replace(key, '8', '9')", {"shape": "rows=900,cols=9"}),
        ("shape_key SET key = replace(key, '17..32', '33..64')", {"shape": "rows=40"}),
        ("winner SET profile = 'first'", {"shape": "rows=24", "profile": "first"}),
        ("device SET sm_count = 5", {"shape": "rows=24"}),
    ],
)
def test_a_seal_ties_a_key_to_its_cubin(stand_in, tmp_path, damage, asked):
    tune(stand_in, copy_pick(tmp_path))
    out = other(stand_in, "out.db")
    stand_in.autotune("export", "-o", out.db)
    out.db.chmod(0o644)
    out.sql(f"UPDATE {damage}")
    assert "damaged" in served(out, "pick", name="kernwright_rt", **asked)["error"]
    assert "damaged" in stand_in.autotune("merge", out.db, "--db", tmp_path / "new.db").stderr
    assert "damaged" in refusal(out, "export", "-o", tmp_path / "again.db", code=1)


@pytest.fixture
def format_1(stand_in):
    """Release 0.1.0 tuned rows=24 and rows=500 into it, saw that winner crash at rows=24, and kept it for rows=500."""
    stand_in.db.write_bytes(lzma.decompress((ROOT / "tests/data/format_1_crashed.db.xz").read_bytes()))
    return stand_in


def test_format_1_keeps_every_row_and_its_crash(format_1, tmp_path):
    before, file = contents(format_1.db), format_1.db.read_bytes()
    for upgraded in False, True:
        with library(format_1, "kernwright_rt") as small:
            assert brief(small.describe("pick", "rows=24")) == (WINNER, 64)
            assert brief(small.describe("pick", "rows=3")) == (UNTIMED, 256)
            answer = small.describe("pick", "rows=500")
            assert brief(answer) == (NEIGHBOUR, 64) and ("(crashed)" in answer["note"]) != upgraded
        assert (format_1.db.read_bytes() == file) != upgraded
        format_1.autotune("merge", format_1.db)
        if not upgraded:
            assert format_1.sql("PRAGMA user_version") == [(2,)] and count(format_1, "refutation") == 1
    after = contents(format_1.db)
    for table in before.keys() - {"winner", "refutation"}:
        assert [{name: row[name] for name in old} for row, old in zip(after[table], before[table])] == before[table]
    assert [json.loads(row["variant"]) for row in after["winner"]] == [DEFAULT]


def test_format_1_does_not_seal_a_damaged_key(format_1):
    format_1.sql("UPDATE shape_key SET key = replace(key, 'cols=8', 'cols=9')")
    assert "damaged" in served(format_1, "pick", "rows=24,cols=9", "kernwright_rt")["error"]
