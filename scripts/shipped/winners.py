#!/usr/bin/env python3
"""Keeps a file of shipped winners in step with the kernels and with the list of keys.

check  lists the keys whose winner is missing, or stale: from another revision. It needs no GPU.
carry  renews each stale winner whose variant still compiles to the same code. It needs no GPU.
tune   tunes what is missing or stale, and saves as it goes, so the same command carries on.

Each exits with 1 while any key is left. Other options, such as --trials, go to autotune when it tunes.
"""

import argparse
import json
import math
import os
import re
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import keys
from keys import ROOT, CommandError, Key, Name, ask

Winner = dict[str, Any]  # a line of `autotune export`

CORES = len(os.sched_getaffinity(0))
FEWEST_KEYS = 16
CODE_OF_BUILD = """
    SELECT code_hash FROM build JOIN shape_key ON shape_key.id = key_id JOIN revision ON revision.id = revision_id
    WHERE revision.hash = ? AND key = ? AND arch = ?
"""


def name_of(winner: Winner) -> Name:
    return winner["kernel"], winner["profile"], winner["key"]


def by_number(name: Name) -> list[int | str]:
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", " ".join(name))]


class Shipped:
    """One model of GPU's file, and the keys that it should have."""

    def __init__(self, path: Path, groups: list[list[Key]]) -> None:
        self.path, self.groups = path, groups
        self.keys = {key.name: key for group in groups for key in group}
        text = path.read_text() if path.exists() else ""
        self.winners: dict[Name, Winner] = {name_of(winner): winner for winner in map(json.loads, text.splitlines())}

    def state(self, key: Key) -> str:
        if key.name not in self.winners:
            return "missing"
        return "current" if self.winners[key.name]["revision"] == key.revision else "stale"

    def add(self, winner: Winner) -> None:
        """Passes over a winner that is not wanted."""
        key = self.keys.get(name_of(winner))
        if not key or winner["revision"] != key.revision or winner["timing"] != "cold":
            return
        other = next(iter(self.winners.values()), winner)
        if (winner["device"], winner["sm_count"]) != (other["device"], other["sm_count"]):
            raise CommandError(
                f"{self.path} is for {other['device']}, not {winner['device']}; name another with --file"
            )
        self.winners[key.name] = winner

    def save(self) -> None:
        """A winner that is no longer listed stays, as a hint, until its kernel and profile have no key left to tune."""
        unfinished = {name[:2] for name, key in self.keys.items() if self.state(key) != "current"}
        names = sorted((name for name in self.winners if name in self.keys or name[:2] in unfinished), key=by_number)
        self.winners = {name: self.winners[name] for name in names}
        scratch = self.path.with_suffix(".next")
        scratch.write_text("".join(json.dumps(self.winners[name], separators=(",", ":")) + "\n" for name in names))
        scratch.replace(self.path)


def carried(autotune: Path, database: Path, key: Key, winner: Winner) -> Winner | None:
    """The winner under the key's revision, if its machine code and launches are the same there."""
    words = [f"--shape={key.shape}", f"--arch={winner['arch']}"]
    words += [f"--set={keys.spell(winner['variant'])}"] if winner["variant"] else []
    try:
        (build,) = ask(autotune, "build", key.source, f"--db={database}", *words)
    except CommandError:  # the script no longer has this variant
        return None
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        (code_hash,) = connection.execute(CODE_OF_BUILD, (key.revision, key.name[2], winner["arch"])).fetchone()
    renewed = winner | {"revision": key.revision, "variant": dict(sorted(build["variant"].items()))}
    return renewed if code_hash == winner["code_hash"] else None


def carry(shipped: Shipped, autotune: Path, database: Path) -> None:
    """The database keeps what was compiled, so after the next edit only the code that it changes is compiled again."""
    stale = [key for key in shipped.keys.values() if shipped.state(key) == "stale"]
    stale = [key for key in stale if "code_hash" in shipped.winners[key.name]]
    for profile in {key.name[1] for key in stale}:  # a key has room for one build
        own = [key for key in stale if key.name[1] == profile]
        with ThreadPoolExecutor(CORES) as pool:
            results = pool.map(partial(carried, autotune, database), own, [shipped.winners[key.name] for key in own])
        for winner in filter(None, results):
            shipped.add(winner)
    shipped.save()


def tune_group(autotune: Path, database: Path, deadline: float, options: list[str], group: list[Key]) -> list[Winner]:
    """One command takes a group, so that its keys share compiles and each starts from its neighbours' trials.

    Its failures are on standard error, and leave their keys for the final count.
    """
    if (seconds := deadline - time.monotonic()) <= 0:
        return []
    kernel, profile, _ = group[0].name
    words = [str(autotune), group[0].source, f"--db={database}", "--require-gpu", f"--profile={profile}", *options]
    words += [f"--shape={key.shape}" for key in group]
    environment = os.environ | {"KERNWRIGHT_TURNS": f"{database}.turns"}
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, env=environment) as tuner:
        with suppress(subprocess.TimeoutExpired):
            tuner.wait(None if math.isinf(seconds) else seconds)
        tuner.terminate()
    try:
        return list(ask(autotune, "export", kernel, f"--db={database}"))
    except CommandError:  # it has none yet
        return []


def join_small(groups: list[list[Key]]) -> list[list[Key]]:
    """A command takes about as long to start as two keys take to tune."""
    joined: list[list[Key]] = []
    for group in filter(None, groups):
        if joined and len(joined[-1]) < FEWEST_KEYS and joined[-1][0].name[:2] == group[0].name[:2]:
            joined[-1] += group
        else:
            joined.append(list(group))
    return joined


def tune(shipped: Shipped, autotune: Path, database: Path, minutes: float, tuners: int, options: list[str]) -> None:
    """While one tuner waits for its compiles, another has the GPU."""
    left = [[key for key in group if shipped.state(key) != "current"] for group in shipped.groups]
    work = partial(tune_group, autotune, database, time.monotonic() + 60 * minutes, options)
    with ThreadPoolExecutor(tuners) as pool:
        try:
            for job in as_completed(pool.submit(work, group) for group in join_small(left)):
                for winner in job.result():
                    shipped.add(winner)
                shipped.save()
        finally:
            pool.shutdown(cancel_futures=True)


def report(shipped: Shipped, lists_keys: bool) -> bool:
    """Whether every key has a current winner."""
    states = {name: shipped.state(key) for name, key in shipped.keys.items()}
    for name, state in states.items():
        if lists_keys and state != "current":
            print(f"{state}:", *name)
    counts = Counter(states.values())
    print(f"{shipped.path.name}:", ", ".join(f"{counts[state]} {state}" for state in ("current", "stale", "missing")))
    return counts["current"] == len(states)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["check", "carry", "tune"])
    parser.add_argument("--file", type=Path, default=ROOT / "cache/shipped/h100.jsonl", help="default: %(default)s")
    parser.add_argument("--keys", type=Path, default=keys.LIST, help="default: %(default)s")
    parser.add_argument("--autotune", type=Path, default=ROOT / "autotune", help="default: %(default)s")
    parser.add_argument("--db", type=Path, default=ROOT / "build/shipped.db", help="to work in; default: %(default)s")
    parser.add_argument("--minutes", type=float, default=math.inf, help="stop tuning after so long")
    parser.add_argument("--tuners", type=int, default=math.ceil(CORES / 3), help="at once; default: %(default)s")
    parser.add_argument("--jobs", default=min(CORES, 6), help="threads for each to compile on; default: %(default)s")
    parser.add_argument("--timeout", default="2m", help="of a trial and its wait for the GPU; default: %(default)s")
    options, tuning = parser.parse_known_args()
    if tuning and options.action != "tune":
        parser.error(f"{options.action} does not take {tuning[0]}")
    if options.tuners < 1:
        parser.error("--tuners must be at least 1")
    try:
        shipped = Shipped(options.file, keys.read(options.autotune, options.keys))
        if options.action == "carry":
            carry(shipped, options.autotune, options.db)
        if options.action == "tune":
            tuning += [f"--jobs={options.jobs}", f"--timeout={options.timeout}"]
            tune(shipped, options.autotune, options.db, options.minutes, options.tuners, tuning)
    except (CommandError, OSError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 2
    return 0 if report(shipped, options.action == "check") else 1


if __name__ == "__main__":
    sys.exit(main())
