"""Edited copies of the pick kernel, and what the tuner's tests read back from a run."""

import json
import shutil

from harness import PICK

SHAPE = ("--shape", "rows=24")
KEY = "rows=17..32,cols=8"
FASTEST = {"threads": 128, "slack": 0}  # on the stand-in
DEFAULT = {"threads": 64, "slack": 0}


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def copy_pick(folder, threads="64, 128", slack="0", more=""):
    """Two variants unless told otherwise, since compiling is most of a test's time."""
    folder.mkdir(exist_ok=True)
    for source in PICK.parent.glob("pick.*"):
        shutil.copy(source, folder)
    script = folder / PICK.name
    edit(script, "{ 64, 32, 128, 256 }", f"{{ {threads} }}")
    edit(script, '{ "slack", { 0, 1 } },', f'{{ "slack", {{ {slack} }} }}, {more}')
    return script


def add_idle_parameters(count, values):
    """For `more`. They change neither source nor plan, so their variants share a cubin."""
    listed = ", ".join(map(str, range(values)))
    return " ".join(f'{{ "idle{i}", {{ {listed} }} }},' for i in range(count))


def tune(machine, script, *words, shape="rows=24", **options):
    (result,) = machine.json(script, "--shape", shape, *words, **options)
    return result


def refusal(machine, *words, code=2, **options):
    """The message of a command that fails, which must be the same in its JSON and on standard error."""
    done = machine.autotune("--json", *words, code=code, **options)
    message = json.loads(done.stdout)["error"]
    assert f"autotune: {message}\n" in done.stderr
    return message


def trials(machine, stage="search", run=None):
    """(variant, outcome, message) of each trial of one run, by default the last."""
    rows = machine.sql(
        "SELECT variant, outcome, message FROM trial WHERE stage = ? "
        "AND run_id = coalesce(?, (SELECT max(id) FROM run)) ORDER BY number",
        stage,
        run,
    )
    return [(json.loads(variant), outcome, message) for variant, outcome, message in rows]


def tried(machine, run=None):
    return [variant for variant, _, _ in trials(machine, run=run)]


def winners(machine):
    return [json.loads(variant) for (variant,) in machine.sql("SELECT variant FROM winner")]


def count(machine, table):
    return machine.sql(f"SELECT count(*) FROM {table}")[0][0]


def numbers(log):
    return [[int(word) for word in line.split()] for line in log.read_text().splitlines()]
