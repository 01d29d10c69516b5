"""One of the two libraries, open in a process of its own for as long as a test needs it."""

import json
import select
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

from harness import BUILD, ROOT

WINNER, UNTIMED, NEIGHBOUR, COMPILED = 1, 2, 4, 8
FALLBACKS = UNTIMED | NEIGHBOUR | COMPILED


class Library:
    """Has the methods of resolver.Runtime."""

    def __init__(self, process):
        self.process = process
        self.open_error = json.loads(process.stdout.readline()) or None

    def __getattr__(self, name):
        def call(*words, **options):
            print(json.dumps([name, list(map(str, words)), options]), file=self.process.stdin, flush=True)
            assert select.select([self.process.stdout], [], [], 50)[0], f"{name} does not return"
            return json.loads(self.process.stdout.readline())

        return call


@contextmanager
def library(machine, name="kernwright", before=(), **env):
    """Python cannot load the sanitized libraries, so this uses the plain build."""
    words = [*before, sys.executable, ROOT / "tests/resolver.py", BUILD / f"lib/lib{name}.so"]
    env = replace(machine, build=BUILD).environment(**env)
    with subprocess.Popen(words, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Library(process)
        finally:
            process.kill()


def served(machine, kernel, shape, name="kernwright", **options):
    with library(machine, name) as opened:
        return opened.describe(kernel, shape, **options)


def brief(answer):
    """(origin, threads), or the error."""
    return answer.get("error") or (answer["origin"], answer["variant"]["threads"])
