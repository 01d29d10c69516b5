"""Ctrl-C and kills."""

import os
import signal
import time

import pytest
from picks import DEFAULT, SHAPE, add_idle_parameters, copy_pick, count, trials, tried, tune, winners
from processes import children, state, tuner, wait_until


def stop(process, signal_number):
    (worker,) = children(process.pid)
    os.killpg(process.pid, signal_number)
    assert process.wait() == -signal_number
    wait_until(lambda: state(worker) == "Z")
    return process.stderr.read()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_resumes(stand_in, tmp_path, signal_number):
    script = copy_pick(tmp_path, more=add_idle_parameters(1, 10))
    with tuner(stand_in, script, *SHAPE, STAND_IN_SLEEP_US=50_000) as process:
        wait_until(lambda: count(stand_in, "trial") >= 3)
        said = stop(process, signal_number)
    assert ("the same command resumes" in said) == (signal_number == signal.SIGINT)
    before = trials(stand_in)
    assert all(outcome == "ok" for _, outcome, _ in before) and winners(stand_in) == []

    result = tune(stand_in, script)
    assert (result["resumed"], result["trials"], result["variant"]["threads"]) == (len(before), 20, 128)
    assert len(tried(stand_in)) == 20 - len(before)
    assert not any(variant in tried(stand_in) for variant, _, _ in before)
    assert tune(stand_in, script, "--force")["resumed"] == 0


def test_a_kill_ends_a_worker_that_hangs(either, tmp_path):
    script = copy_pick(tmp_path)
    with tuner(either, script, "--shape", "rows=24,bug=forever", "--timeout", "5m") as process:
        wait_until(lambda: count(either, "trial") == 1)
        time.sleep(1)  # for the next variant to start; the test holds even if it has not
        stop(process, signal.SIGKILL)
    assert trials(either) == [(DEFAULT, "ok", None)]


def test_a_kill_during_the_finals_keeps_the_search_and_the_failures(stand_in, tmp_path):
    script, shape = copy_pick(tmp_path), "rows=24,bug=edge"
    with tuner(stand_in, script, "--shape", shape, STAND_IN_SLEEP_US=100_000) as process:
        wait_until(lambda: trials(stand_in, "final"))
        stop(process, signal.SIGKILL)
    assert winners(stand_in) == []

    result = tune(stand_in, script, shape=shape)
    assert (result["resumed"], result["outcomes"]["wrong"], result["variant"]) == (2, 1, DEFAULT)
    assert tried(stand_in) == [] and trials(stand_in, "final") == [(DEFAULT, "ok", None)]


def test_a_stored_winner_that_fails_once_gets_no_second_chance(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    tune(stand_in, script)
    with tuner(stand_in, script, *SHAPE, "--force", STAND_IN_BROKEN=128, STAND_IN_SLEEP_US=100_000) as process:
        wait_until(lambda: "crashed" in [outcome for _, outcome, _ in trials(stand_in)])
        process.kill()
        assert "the stored winner failed (crashed), and is removed" in process.stderr.read()
    assert winners(stand_in) == []
    assert tune(stand_in, script)["variant"] == DEFAULT


def test_only_trials_under_the_same_conditions_are_resumed(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    tune(stand_in, script)
    stand_in.sql("DELETE FROM winner")
    stand_in.sql("UPDATE run SET finished_at = NULL")
    for words in ["--timing", "warm"], ["--profile", "first"], ["--device", "1"]:
        assert tune(stand_in, script, *words)["resumed"] == 0
    assert tune(stand_in, script)["resumed"] == 2
