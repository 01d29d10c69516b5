"""Random sequences of tune, break, prune, export, merge and kill over a few databases.

After each step no refuted variant resolves, and no sound winner has been lost in silence. What each file should know is
kept here, from the trials that the commands committed, and never from its table of refutations.
"""

import json
import random
import subprocess
import time
from dataclasses import dataclass, field, replace

import pytest
from harness import BUILD
from libraries import WINNER, library
from picks import copy_pick, edit

THREADS = (64, 32, 128, 256)
SLOTS = [(f"rows={rows}", profile) for rows in (24, 60, 500) for profile in ("default", "first")]


@dataclass
class File:
    machine: object
    refuted: set = field(default_factory=set)
    winners: dict = field(default_factory=dict)  # the threads of each slot's


class World:
    def __init__(self, machine, folder, seed):
        self.random, self.script = random.Random(seed), copy_pick(folder, threads=str(THREADS)[1:-1])
        self.files = [File(replace(machine, build=BUILD, db=folder / f"{n}.db")) for n in range(3)]
        self.export = File(replace(machine, build=BUILD, db=folder / "export.db"))
        for file in self.files:
            file.machine.autotune("build", self.script, "--shape", "rows=3", "--set", "threads=128")

    def tuning(self, breaks):
        shape, profile = self.random.choice(SLOTS)
        env = {"STAND_IN_FASTEST": self.random.choice(THREADS), "STAND_IN_BROKEN": breaks * self.random.choice(THREADS)}
        return [self.script, "--shape", shape, "--profile", profile, "--force"], env

    def tune(self, file, breaks=False):
        words, env = self.tuning(breaks)
        return file, file.machine.autotune(*words, code=None, **env)

    def break_one(self, file):
        return self.tune(file, breaks=True)

    def kill(self, file):
        words, env = self.tuning(self.random.random() < 0.5)
        command, env = [BUILD / "bin/autotune", *words], file.machine.environment(**env)
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            time.sleep(self.random.uniform(0, 0.25))
            process.kill()
            process.communicate()
        file.machine.autotune("show")  # undoes a half-made commit
        return file, None  # it had no time to speak

    def prune(self, file):
        return file, file.machine.autotune("prune")

    def comment(self, file):
        edit(self.script, "-- out[r]", "--\n-- out[r]")
        return file, file.machine.autotune("build", self.script, "--shape", "rows=3", "--set", "threads=128")

    def export_one(self, file):
        self.export.machine.db.unlink(missing_ok=True)
        self.export.refuted, self.export.winners = set(file.refuted), dict(file.winners)
        return self.export, file.machine.autotune(
            "export", self.script, "-o", self.export.machine.db, "--fill", "--shape", "rows=3"
        )

    def merge(self, file):
        source = self.random.choice([other for other in [*self.files, self.export] if other.machine.db.exists()])
        file.refuted |= source.refuted
        file.winners = source.winners | {
            slot: t for slot, t in file.winners.items() if t not in file.refuted or slot not in source.winners
        }
        return file, file.machine.autotune("merge", source.machine.db)

    def step(self):
        steps = (
            [self.tune] * 4 + [self.merge] * 3 + [self.break_one, self.kill, self.prune, self.export_one, self.comment]
        )
        action = self.random.choice(steps)
        self.check(action.__name__, *action(self.random.choice(self.files)))

    def check(self, action, file, done):
        failed = file.machine.sql("SELECT variant FROM trial WHERE outcome IN ('wrong', 'crashed')")
        file.refuted |= {json.loads(variant)["threads"] for (variant,) in failed}
        found = {}
        with library(file.machine, "kernwright_rt") as small, library(file.machine) as full:
            for shape, profile in [*SLOTS, ("rows=3", "default")]:
                for answer in (
                    small.describe("pick", shape, profile=profile),
                    full.describe(self.script, shape, profile=profile),
                ):
                    assert answer.get("variant", {}).get("threads") not in file.refuted, (action, shape, answer)
                assert "error" not in answer or file.refuted == set(THREADS), (action, shape, answer)
                if answer.get("origin") == WINNER and answer["profile"] == profile:
                    found[shape, profile] = answer["variant"]["threads"]
        for slot in file.winners.keys() - found.keys():
            assert file.winners[slot] in file.refuted, (action, slot)
            assert not done or "removed" in done.stderr or "left out" in done.stdout, (action, slot)
        if action in ("prune", "export_one", "comment"):
            assert found == file.winners, action
        file.winners = found


@pytest.mark.parametrize("seed", range(3))
def test_no_refuted_variant_resolves_and_no_sound_winner_is_lost(stand_in, tmp_path, seed):
    world = World(stand_in, tmp_path, seed)
    for _ in range(20):
        world.step()
    assert any(file.winners for file in world.files)
