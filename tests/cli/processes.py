"""Starting the command in the background, and watching it and its workers."""

import sqlite3
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest


def wait_until(condition):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with suppress(sqlite3.OperationalError):  # the tables are not there yet
            if condition():
                return
        time.sleep(0.01)
    pytest.fail("it never happened")


def state(pid):
    """Such as R for running, or Z for dead."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"


def children(parent):
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(path.read_text().rpartition(")")[2].split()[1]) == parent:
                found.append(int(path.parent.name))
    return found


@contextmanager
def tuner(machine, *words, **env):
    """In a group of its own, like a shell's job."""
    command = [machine.build / "bin/autotune", *words]
    options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(command, env=machine.environment(**env), **options) as process:
        try:
            wait_until(machine.db.exists)
            yield process
        finally:
            process.kill()
