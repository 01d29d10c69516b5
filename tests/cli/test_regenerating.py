"""scripts/shipped/winners.py, on a list and a file of the test's own; and the list under cache/."""

import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import ROOT, Machine
from picks import FASTEST, copy_pick, count, edit

KEYS = ["rows=9..16,cols=8", "rows=17..32,cols=8"]


def winners_py(machine, *words, **options):
    autotune = machine.build / "bin/autotune"
    script = ROOT / "scripts/shipped/winners.py"
    return machine.execute(sys.executable, script, *words, "--autotune", autotune, "--db", machine.db, **options)


@dataclass
class Project:
    machine: Machine
    script: Path
    keys: Path
    file: Path

    def __call__(self, *words, **options):
        return winners_py(self.machine, *words, "--keys", self.keys, "--file", self.file, **options)

    def lines(self):
        return [json.loads(line) for line in self.file.read_text().splitlines()]


@pytest.fixture
def project(stand_in, tmp_path):
    (tmp_path / "keys.txt").write_text("# Two keys.\npick.lua rows=10..24,cols=8\npick.lua rows=12|20,cols=8\n")
    return Project(stand_in, copy_pick(tmp_path), tmp_path / "keys.txt", tmp_path / "gpu.jsonl")


def test_missing_winners_are_named_and_then_tuned(project):
    missing = [f"missing: pick default {key}" for key in KEYS]
    assert project("check", code=1).stdout.splitlines() == [*missing, "gpu.jsonl: 0 current, 0 stale, 2 missing"]
    project("tune")
    assert [(line["key"], line["variant"]) for line in project.lines()] == [(key, FASTEST) for key in KEYS]
    assert project.file.read_text() == project.machine.autotune("export").stdout
    assert project.machine.sql("SELECT substr(shape, 1, 7) FROM run ORDER BY 1") == [("rows=16",), ("rows=24",)]
    assert project("check").stdout == "gpu.jsonl: 2 current, 0 stale, 0 missing\n"


def test_a_later_piece_needs_only_the_file(project):
    project("tune")
    before = project.lines()
    project.machine.db.unlink()
    project.keys.write_text("pick.lua rows=24,cols=8\npick.lua rows=64,cols=8 first\n")
    assert "1 current, 0 stale, 1 missing" in project("tune", "--minutes", "0", code=1).stdout
    project("tune", "--trials", "1")
    assert count(project.machine, "run") == 1
    kept, added = project.lines()
    assert kept == before[1] and (added["key"], added["profile"]) == ("rows=33..64,cols=8", "first")


def test_several_tuners_share_the_keys_and_the_gpu(project):
    project.keys.write_text("pick.lua rows=1..64,cols=8|12|16|20\n")
    done = project("tune", "--tuners=2", "--jobs=1", "--trials=2", "--budget=9m", STAND_IN_USERS=1)
    assert "28 current, 0 stale, 0 missing" in done.stdout and "warning" not in done.stderr
    assert set(project.file.read_text().splitlines()) == set(project.machine.autotune("export").stdout.splitlines())


def test_an_edit_makes_winners_stale_and_the_same_code_carries_them(project):
    project("tune")
    before = project.lines()
    edit(project.script, "repeatable = true,", "repeatable = true, -- as before")
    assert f"stale: pick default {KEYS[0]}\n" in project("check", code=1).stdout
    project("carry", CUDA_VISIBLE_DEVICES="")
    for old, new in zip(before, project.lines(), strict=True):
        assert new["revision"] != old["revision"] and new | {"revision": old["revision"]} == old


@pytest.mark.parametrize(("old", "new"), [("v.threads,", "v.threads, smem_bytes = 16,"), ("slack", "spare")])
def test_other_launches_or_a_lost_variant_need_tuning(project, old, new):
    project("tune")
    before = project.lines()
    edit(project.script, old, new)
    assert "0 current, 2 stale" in project("carry", code=1).stdout and project.lines() == before
    project("tune")
    assert [line["key"] for line in project.lines() if line not in before] == KEYS


def test_another_model_of_gpu_is_refused(project):
    project("tune")
    project.file.write_text(json.dumps(project.lines()[0] | {"device": "Another GPU"}) + "\n")
    assert "is for Another GPU, not Stand-in GPU" in project("tune", code=2).stderr
    assert len(project.lines()) == 1


def test_a_key_that_fails_does_not_stop_the_others(project):
    project.keys.write_text("pick.lua rows=24,cols=8 recorded\npick.lua rows=24,cols=8\n")
    done = project("tune", code=1)
    assert "--input" in done.stderr and "1 current, 0 stale, 1 missing" in done.stdout


@pytest.mark.parametrize(("line", "words"), [("pick.lua", "a line is"), ("pick.lua row=8", 'no dimension "row"')])
def test_a_mistake_in_the_list_is_placed(project, line, words):
    project.keys.write_text(f"\n{line}\n")
    message = project("check", code=2).stderr
    assert "keys.txt:2: " in message and words in message


def test_every_listed_key_has_a_current_winner(compiler):
    """After an edit to a kernel, run `winners.py carry`, and then `winners.py tune` on an H100 for what is left."""
    done = winners_py(compiler, "check")
    assert re.fullmatch(r"h100.jsonl: [1-9]\d* current, 0 stale, 0 missing", done.stdout.splitlines()[-1])
