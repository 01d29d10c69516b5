"""The package in a process that is killed, forks, compiles on one thread, or has nowhere to keep a database."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from harness import BUILD, PICK

HERE = Path(__file__).parent
PYTHONPATH = ":".join(map(str, [BUILD / "python", HERE / "doubles", HERE, HERE.parent]))
PRELUDE = """
import faulthandler, os, signal, subprocess, sys, threading, time, kernwright, numpy
faulthandler.dump_traceback_later(100, exit=True)
from pick_support import inputs, pick

def call(kernel, rows, cols=8):
    source, picks, *arrays, visits = inputs(rows, cols)
    assert numpy.array_equal(kernel(*arrays, 1, visits).get(), source[picks])

def in_a_fork(work):
    child = os.fork()
    if child == 0:
        signal.alarm(60)
        work()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


@pytest.fixture
def machine(stand_in):
    return replace(stand_in, build=BUILD)


def run(machine, code, *words, **env):
    return machine.execute(sys.executable, "-c", PRELUDE + code, *words, PYTHONPATH=PYTHONPATH, **env)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def runs_in_group(group):
    for status in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, its_group = status.read_text().rpartition(")")[2].split()[:3]
        except OSError:
            continue
        if int(its_group) == group and state != "Z":
            return True
    return False


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_stays_when_python_is_killed_while_it_tunes(machine, tmp_path, ending):
    (tmp_path / "temporary").mkdir()
    replays = tmp_path / "replays"
    env = machine.environment(
        PYTHONPATH=PYTHONPATH, TMPDIR=tmp_path / "temporary", STAND_IN_SLEEP_US=900_000, STAND_IN_REPLAYS=replays
    )
    code = PRELUDE + "with kernwright.tuning(): call(pick, 20)"
    with subprocess.Popen([sys.executable, "-c", code], env=env, start_new_session=True) as python:
        try:
            wait_until(replays.exists)
            python.send_signal(ending)
            assert python.wait() == -ending
            wait_until(lambda: not runs_in_group(python.pid))
        finally:
            if runs_in_group(python.pid):
                os.killpg(python.pid, signal.SIGKILL)
    assert list((tmp_path / "temporary").iterdir()) == []


def test_a_search_holds_up_no_tuned_key_and_no_fork(machine, tmp_path):
    code = """
with kernwright.tuning():
    call(pick, 20)
os.environ |= {"STAND_IN_SLEEP_US": "900000", "STAND_IN_REPLAYS": sys.argv[1]}
search = threading.Thread(target=kernwright.tuning()(call), args=(pick, 300), daemon=True)
search.start()
while not os.path.exists(sys.argv[1]):
    time.sleep(0.02)

with kernwright.tuning():
    call(pick, 21)

def child():
    *_, source, picks, visits = inputs(20, 4)
    assert pick.resolve(source, picks, 1, visits).origin == "compiled", "the thread that was tuning is not here"
    del os.environ["STAND_IN_SLEEP_US"]
    with kernwright.tuning():
        assert pick.resolve(source, picks, 1, visits).origin == "winner"

in_a_fork(child)
assert search.is_alive()
os._exit(0)
"""
    run(machine, code, tmp_path / "replays")


@pytest.mark.parametrize("work", ["call(pick, 9, 16)", "kernwright.prepare(pick, rows=9, cols=16)"])
def test_a_compile_holds_up_no_other_thread(machine, tmp_path, work):
    code = f"""
call(pick, 20)
compiles = os.environ["NVRTC_COUNT"]
open(compiles + ".hold", "x").close()
compiling = threading.Thread(target=lambda: {work}, daemon=True)
compiling.start()
while os.path.getsize(compiles) < 2:
    time.sleep(0.01)
call(pick, 21)
kernwright.use_profile("first")
call(kernwright.load(sys.argv[1]), 22)
assert compiling.is_alive()
os._exit(0)
"""
    run(machine, code, PICK, NVRTC_COUNT=tmp_path / "compiles")


@pytest.mark.parametrize("trouble", ["no home", "a home that cannot be entered", "half a database"])
def test_a_call_needs_no_default_database(machine, tmp_path, trouble):
    home, database = tmp_path / "home", tmp_path / "home/.cache/kernwright/kernwright.db"
    env = {"KERNWRIGHT_DB": None, "XDG_CACHE_HOME": None, "HOME": None if trouble == "no home" else home}
    if trouble == "half a database":
        run(machine, "call(pick, 20)", **env)
        os.truncate(database, database.stat().st_size // 2)
    else:
        home.symlink_to(home)  # which stops root too
    before = database.read_bytes() if trouble == "half a database" else None
    code = "call(pick, 20); call(pick, 21); call(pick, 300); call(kernwright.load(sys.argv[1]), 20)"
    assert run(machine, code, PICK, PYTHONWARNINGS="always", **env).stderr.count("RuntimeWarning") == 1
    assert before is None or database.read_bytes() == before
