"""The files that the command writes, when the disk is full or the command is killed."""

import os
import signal
import subprocess

import pytest
from picks import copy_pick, tune

CSV = "tuner.csv(arg[1], { { text = ('x'):rep(5000) } })"


@pytest.fixture
def writers(stand_in, tmp_path):
    """Each kind of file's command, but for the file's name."""
    tune(stand_in, copy_pick(tmp_path))
    (tmp_path / "csv.lua").write_text(CSV)
    (tmp_path / "out").mkdir()
    return [("report", "-o"), ("export", "-o"), ("run", tmp_path / "csv.lua")]


def test_a_failed_write_names_its_cause_and_keeps_the_old_file(stand_in, tmp_path, writers):
    target = tmp_path / "out/file"
    target.write_text("old")
    for words in writers:
        assert "No space left on device" in stand_in.autotune(*words, "/dev/full", code=None).stderr
        limited = ["prlimit", "--fsize=100", stand_in.build / "bin/autotune"]
        done = stand_in.execute(*limited, *words, target, code=None)
        assert done.returncode != 0 and "File too large" in done.stderr
        assert os.listdir(target.parent) == ["file"] and target.read_text() == "old"


def test_a_full_standard_output_names_its_cause(stand_in, tmp_path, writers):
    (tmp_path / "print.lua").write_text("print('lost') io.open('/no/such/file')")
    emit = ("emit", tmp_path / "pick.lua", "--shape", "rows=3")
    for words in emit, ("export",), ("show",), ("--json", "show"), ("run", tmp_path / "print.lua"):
        done = stand_in.execute("sh", "-c", '"$@" > /dev/full', "sh", stand_in.build / "bin/autotune", *words, code=1)
        assert "cannot write the result: No space left on device" in done.stderr


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_a_kill_leaves_no_other_file(stand_in, tmp_path, writers, signal_number):
    """The signal is sent as soon as the command has anything open in the folder."""
    folder = tmp_path / "out"
    stand_in.sql(
        "WITH RECURSIVE n(i) AS (SELECT 100 UNION ALL SELECT i + 1 FROM n WHERE i < 5000) "
        "INSERT INTO trial (run_id, number, stage, variant, outcome, median_ns, spread_ns, recorded_at) "
        "SELECT run_id, i, stage, variant, outcome, median_ns, spread_ns, recorded_at FROM trial, n WHERE number = 1"
    )

    def is_writing(pid):
        try:
            return any(str(folder) in os.readlink(entry) for entry in os.scandir(f"/proc/{pid}/fd"))
        except OSError:
            return False

    for words in writers:
        command = [stand_in.build / "bin/autotune", *words, folder / "file"]
        with subprocess.Popen(command, env=stand_in.environment(), stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and not is_writing(process.pid):
                continue
            process.send_signal(signal_number)
        assert os.listdir(folder) in ([], ["file"])
        (folder / "file").unlink(missing_ok=True)


def test_a_descriptor_is_written_and_not_replaced(no_gpu, tmp_path):
    script, log = tmp_path / "csv.lua", tmp_path / "log"
    script.write_text("tuner.csv('/dev/stdout', { { a = 1 } })")
    with log.open("w+") as file:
        subprocess.run(
            [no_gpu.build / "bin/autotune", "run", script], env=no_gpu.environment(), stdout=file, check=True
        )
        assert file.read() == "a\n1\n"
