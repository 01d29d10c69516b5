"""A signal from outside is never a variant's fault, and nothing outlives the program that asked for it."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from picks import FASTEST, SHAPE, copy_pick, count, tune, winners
from processes import children, state, tuner, wait_until


@contextmanager
def retuning(machine, folder, *words):
    """Yields the tuner and its worker while the stored winner, the only variant, is being timed again."""
    script, replays = copy_pick(folder, threads="128"), folder / "replays"
    tune(machine, script)
    slow = {"STAND_IN_SLEEP_US": 20_000, "STAND_IN_REPLAYS": replays}
    with tuner(machine, script, *SHAPE, "--force", *words, **slow) as process:
        wait_until(replays.exists)
        (worker,) = children(process.pid)
        yield process, worker
    assert machine.sql("SELECT outcome, message FROM trial WHERE outcome <> 'ok'") == []
    assert winners(machine) == [FASTEST]


@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL", "SIGUSR1", "SIGABRT"])
def test_a_trial_whose_worker_is_killed_is_tried_again(stand_in, tmp_path, name):
    with retuning(stand_in, tmp_path) as (process, worker):
        os.kill(worker, signal.Signals[name])
        assert process.wait() == 0
        assert "the worker was ended from outside" in process.stderr.read()


def test_the_winner_survives_a_scheduler_that_ends_the_worker_first(stand_in, tmp_path):
    with retuning(stand_in, tmp_path) as (process, worker):
        os.kill(worker, signal.SIGTERM)
        time.sleep(0.05)
        process.terminate()
        process.wait()


def test_workers_that_keep_being_killed_fail_the_run_and_not_the_variant(stand_in, tmp_path):
    with retuning(stand_in, tmp_path) as (process, _):

        def kill_workers():
            for child in children(process.pid):
                with suppress(OSError):  # the leak checker is a child too, and the tuner would wait for it for ever
                    if b"--internal-worker" in Path(f"/proc/{child}/cmdline").read_bytes():
                        os.kill(child, signal.SIGKILL)
            return process.poll() is not None

        wait_until(kill_workers)
        assert process.returncode == 1
        assert "no variant is blamed" in process.stderr.read()


@pytest.mark.parametrize("with_tuner", [False, True])
def test_a_pause_is_not_a_timeout(stand_in, tmp_path, with_tuner):
    with retuning(stand_in, tmp_path, "--timeout", "1s") as (process, worker):
        paused = [process.pid, worker] if with_tuner else [worker]
        for pid in paused:
            os.kill(pid, signal.SIGSTOP)
        time.sleep(1.5)
        for pid in paused:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)
            time.sleep(0.1)
        assert process.wait() == 0


def test_the_command_and_its_worker_end_with_a_parent_that_asks(stand_in, tmp_path):
    program = (
        "import os, subprocess, sys; os.environ['KERNWRIGHT_PARENT'] = str(os.getpid()); subprocess.run(sys.argv[1:])"
    )
    words = [stand_in.build / "bin/autotune", copy_pick(tmp_path), "--shape", "rows=24,bug=forever", "--timeout", "5m"]
    with subprocess.Popen([sys.executable, "-c", program, *words], env=stand_in.environment()) as parent:
        wait_until(lambda: stand_in.db.exists() and count(stand_in, "trial") == 1)
        (command,) = children(parent.pid)
        (worker,) = children(command)
        parent.kill()
    wait_until(lambda: state(command) == state(worker) == "Z")
    assert winners(stand_in) == []


def test_a_parent_that_has_already_ended_is_noticed(no_gpu):
    assert no_gpu.autotune("list", KERNWRIGHT_PARENT=os.getpid()).stdout
    no_gpu.autotune("list", KERNWRIGHT_PARENT=os.getpid() + 1, code=-signal.SIGKILL)
