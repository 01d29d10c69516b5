"""scripts/slurm/tune.sbatch on a one-node Slurm of the test's own, on loopback, with the stand-in driver."""

import getpass
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import pytest
from harness import BUILD, PICK, ROOT
from stored import contents

CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.sock,cred_expire=5
SlurmUser={user}
SlurmdUser={user}
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node.pid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def wait_for(what, condition):
    deadline = time.monotonic() + 180
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return a.getsockname()[1], b.getsockname()[1]


@pytest.fixture
def slurm(stand_in):
    """Runs one of Slurm's commands, and returns its output."""
    path = os.environ["PATH"] + ":/usr/sbin"
    if os.getuid() != 0 or not all(
        shutil.which(name, path=path) for name in ("munged", "slurmctld", "slurmd", "sbatch")
    ):
        pytest.skip("needs root, and slurmctld, slurmd, slurm-client and munge")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # a socket's path must be short
        env = {"SLURM_CONF": folder / "slurm.conf", "PATH": path}
        env["SLURM_CONF"].write_text(CONFIGURATION.format(folder=folder, ports=free_ports(), user=getpass.getuser()))
        (folder / "key").write_bytes(os.urandom(128))

        def start(*words):
            daemon = subprocess.Popen(words, env=env, cwd=folder, stdout=subprocess.DEVNULL)
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)

        def run(*words, code=0, **more):
            machine = replace(stand_in, build=BUILD)
            return machine.execute(*words, cwd=stand_in.db.parent, code=code, **env, **more).stdout.strip()

        files = {"key-file": "key", "socket": "munge.sock", "pid-file": "munge.pid", "seed-file": "seed"}
        start("munged", "-F", "-f", *(f"--{option}={folder / name}" for option, name in files.items()))
        wait_for("munge", (folder / "munge.sock").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "localhost")
        wait_for("the node", lambda: run("sinfo", "-h", "-o", "%T", code=None) == "idle")
        stack.callback(run, "scancel", "--partition=all", "--full", "--signal=KILL", code=None)
        yield run


def count_trials(machine):
    with suppress(sqlite3.OperationalError):
        return machine.db.exists() and machine.sql("SELECT count(*) FROM trial")[0][0]


def test_a_killed_shard_is_requeued_resumed_and_merged(stand_in, slurm, tmp_path):
    (tmp_path / "my shapes.csv").write_text("rows\n1..32\n")
    wrapper = tmp_path / "tuner"  # tells which process to kill
    wrapper.write_text(f'#!/bin/sh\necho $$ > "$SLURM_ARRAY_TASK_ID.pid"\nexec "{BUILD}/bin/autotune" "$@"\n')
    wrapper.chmod(0o755)
    words = (ROOT / "scripts/slurm/tune.sbatch", "test.db", PICK, "--shapes", "my shapes.csv")
    job = slurm("sbatch", "--parsable", "--array=0-1", *words, AUTOTUNE=wrapper, STAND_IN_SLEEP_US=5000)

    shard = replace(stand_in, db=tmp_path / "test.db.shards/1-of-2.db")
    committed = wait_for("a trial", lambda: count_trials(shard))
    os.kill(int((tmp_path / "1.pid").read_text()), signal.SIGKILL)

    # Slurm holds the requeued task back until its old credential has expired; started sooner, the node refuses it.
    wait_for("the array", lambda: not slurm("squeue", "-h"))
    logs = [(tmp_path / f"slurm-{job}_{task}.out").read_text() for task in range(2)]
    states = slurm("scontrol", "show", "job", job)
    assert states.count("JobState=COMPLETED") == 2 and "Restarts=1" in states, logs
    assert "shard 0/2, from the Slurm job array" in logs[0] and logs[1].count("shard 1/2") == 2
    assert "resuming after" in logs[1] or "already tuned" in logs[1]

    merged, shards = contents(stand_in.db), [contents(path) for path in shard.db.parent.iterdir()]
    assert len(merged["winner"]) == 6 == sum(len(part["winner"]) for part in shards)
    assert len(merged["trial"]) == sum(len(part["trial"]) for part in shards) > committed
