"""How variants are timed, as the stand-in driver sees it."""

import fcntl
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

from picks import SHAPE, copy_pick, edit, numbers, tune
from processes import wait_until


def is_wanted_alone(path):
    return re.search(rf"-> FLOCK .* WRITE .*:{path.stat().st_ino} ", Path("/proc/locks").read_text())


def test_slow_variants_are_dropped_early_and_finalists_take_turns(stand_in, tmp_path):
    log = tmp_path / "replays"
    script = copy_pick(tmp_path, threads="128, 256, 1024")
    tune(stand_in, script, "--strategy", "exhaustive", STAND_IN_REPLAYS=log, STAND_IN_STEP_NS=100)
    visits = [(threads, len(list(group))) for threads, group in groupby(line[0] for line in numbers(log))]
    # Each batch of samples has one untimed replay before it. 256 is 10% slower, and 1024 is 30% slower.
    assert visits[:3] == [(128, 1 + 5), (1024, 1 + 1), (256, 1 + 1 + 1 + 4)]
    assert [threads for threads, _ in visits[3:8]] == [128, 256, 1024, 256, 128]
    assert sum(replays for _, replays in visits[3:]) == 3 * 7 * (1 + 3) + 2 * (1 + 5)  # the two floors come last


def test_long_calls_are_timed_in_short_bursts_with_rests(stand_in, tmp_path):
    log = tmp_path / "replays"
    script = copy_pick(tmp_path, threads="64")
    result = tune(stand_in, script, STAND_IN_REPLAYS=log, STAND_IN_STEP_NS=600_000)
    replays = [nodes for threads, nodes in numbers(log) if threads == 64]
    # A replay is one turn of four sets, which is 4.8 ms. A burst has room for one that is untimed and two samples.
    assert set(replays) == {4 * 2}
    assert len(replays) == (3 + 5) + 7 * (2 + 3)
    # The stand-in's time is only a count, but the rests are real.
    assert result["spent"]["timing_seconds"] > 0.8 * len(replays) * 4.8e-3


def test_cold_rotates_its_inputs_and_warm_does_not(stand_in, tmp_path):
    script = copy_pick(tmp_path, threads="64")
    distinct = {}
    for mode in "cold", "warm":
        result = tune(stand_in, script, "--timing", mode, STAND_IN_LOG=tmp_path / mode)
        assert (result["timing"], result["from_database"]) == (mode, False)
        distinct[mode] = len(set(map(tuple, numbers(tmp_path / mode))))
    assert distinct == {"cold": 4, "warm": 1}  # four sets of 3,104 bytes fill 2 KiB of L2 five times over
    assert tune(stand_in, script, "--timing", "warm")["from_database"]


def test_a_probe_that_fails_costs_only_the_floor(stand_in, tmp_path):
    script = copy_pick(tmp_path, threads="64")
    probe = 'probe = function() return { launch("absent", { grid = 1, block = 32, args = {} }) } end,'
    edit(script, "repeatable = true,", probe)
    said = stand_in.autotune(script, *SHAPE).stderr
    assert "no floor" in said and "absent" in said
    assert stand_in.sql("SELECT floor_ns FROM winner JOIN run ON run.id = run_id") == [(None,)]


def test_other_processes_on_the_gpu_get_one_warning(stand_in, tmp_path):
    words = (copy_pick(tmp_path, threads="64"), *SHAPE, "--force")
    assert "warning" not in stand_in.autotune(*words).stderr
    assert stand_in.autotune(*words, STAND_IN_USERS=2).stderr.count("2 other processes are using this GPU") == 1


def test_a_tuner_that_takes_turns_checks_beside_another_but_times_alone(stand_in, tmp_path):
    turns, replays = tmp_path / "turns", tmp_path / "replays"
    env = {"KERNWRIGHT_TURNS": turns, "STAND_IN_REPLAYS": replays, "STAND_IN_USERS": 2}
    with ThreadPoolExecutor() as pool, turns.open("w") as other:
        fcntl.flock(other, fcntl.LOCK_SH)
        tuner = pool.submit(stand_in.autotune, copy_pick(tmp_path, threads="64"), *SHAPE, "--timeout=5m", **env)
        wait_until(lambda: tuner.done() or is_wanted_alone(turns))
        assert not tuner.done() and not replays.exists()
    assert "warning" not in tuner.result().stderr and replays.exists()


def test_a_file_of_turns_that_cannot_be_made_is_named(stand_in, tmp_path):
    turns = tmp_path / "absent/turns"
    said = stand_in.autotune(copy_pick(tmp_path), *SHAPE, KERNWRIGHT_TURNS=turns, code=1).stderr
    assert f"cannot lock {turns}" in said and stand_in.sql("SELECT count(*) FROM trial") == [(0,)]
