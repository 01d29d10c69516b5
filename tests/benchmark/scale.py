"""How resolving, merging and reporting grow with a database. Needs the test build and GNU time, and no GPU.

    python tests/benchmark/scale.py

The databases are made up around one real cubin, with 100 trials a key and ten buckets a family. Resolving runs on the
stand-in driver, which loads a module in next to no time, so the figure is the database's share alone.
"""

import ctypes
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(TESTS))
from resolver import Runtime  # noqa: E402
from stored import Database  # noqa: E402

BUILD = Path(os.environ.get("KERNWRIGHT_BUILD", TESTS.parent / "build"))
BUCKETS, TRIALS, SIZES = 10, 100, (10, 1000, 3000, 10000)
WINNER, NEIGHBOUR = 1, 4


def autotune(*words):
    """Its seconds, and its peak memory in MB. A child of this process would inherit this one's peak."""
    with tempfile.NamedTemporaryFile("r") as figures:
        timed = ["/usr/bin/time", "-f", "%e %M", "-o", figures.name, BUILD / "bin/autotune", *words]
        subprocess.run(timed, stdout=subprocess.DEVNULL, check=True)
        seconds, kilobytes = map(float, figures.read().split())
    return seconds, kilobytes / 1000


def make(path, keys):
    autotune("build", TESTS / "kernels/pick.lua", "--shape", "rows=4", "--arch", "sm_90a", "--db", path)
    rng = random.Random(keys)
    with Database(path) as db:
        ((plan, code),) = db.db.execute("SELECT plan, code FROM cubin").fetchall()
        db.db.execute("DELETE FROM build")
        for n in range(keys):
            family, last = f"cols={1 + n // BUCKETS}", 4 << n % BUCKETS
            run = db.run(
                f"{rng.getrandbits(128):032x}",
                db.key(1, f"rows={last // 2 + 1}..{last},{family}", family),
                "Stand-in GPU",
            )
            variants = [
                {name: 1 << rng.randrange(6) for name in ("splits", "tile", "stages", "warps")} for _ in range(TRIALS)
            ]
            db.trials(
                run, [(v, rng.uniform(2e3, 9e3) if rng.random() > 0.02 else ("wrong", "made up")) for v in variants]
            )
            db.winner(run, variants[0], 2e3, db.cubin(str(n), code, plan))


def resolve_us(path, keys, origin, rng):
    """One key drawn at random, on a runtime that has resolved another but not loaded this one."""
    runtime = Runtime(BUILD / "lib/libkernwright_rt.so", path)
    runtime.resolve("pick", "rows=1,cols=1")
    rows = 4 << (rng.randrange(BUCKETS) if origin == WINNER else BUCKETS)
    shape, started = f"rows={rows},cols={rng.randint(1, keys // BUCKETS)}", time.perf_counter()
    found = runtime.resolve("pick", shape)
    elapsed = time.perf_counter() - started
    runtime.close()
    assert found == origin, found
    return elapsed * 1e6


def main(folder):
    ctypes.CDLL(str(BUILD / "stand_in/libcuda.so.1"))  # the library's own dlopen then finds it by name
    paths, rng = {keys: folder / f"{keys}.db" for keys in SIZES}, random.Random(0)
    for keys, path in paths.items():
        make(path, keys)
    times = {(keys, origin): [] for keys in SIZES for origin in (WINNER, NEIGHBOUR)}
    for _ in range(500):  # in turn, so that drift touches all alike
        for (keys, origin), samples in times.items():
            samples.append(resolve_us(paths[keys], keys, origin, rng))
    for keys, path in paths.items():
        row = {"keys": keys, "trials": keys * TRIALS, "file_mb": path.stat().st_size / 1e6}
        row |= {"winner_us": statistics.median(times[keys, WINNER])}
        row |= {"neighbour_us": statistics.median(times[keys, NEIGHBOUR])}
        for name, words in {
            "merge": ("merge", path, "--db", folder / f"merged-{keys}.db"),
            "merge_again": ("merge", path, "--db", folder / f"merged-{keys}.db"),
            "report": ("report", "--db", path, "-o", folder / "report.html"),
            "export": ("export", "--db", path, "-o", folder / "deployed.db"),
            "prune": ("prune", "--db", path),
        }.items():
            row[f"{name}_s"], row[f"{name}_mb"] = autotune(*words)
        row["page_mb"] = (folder / "report.html").stat().st_size / 1e6
        print(json.dumps({name: round(value, 2) for name, value in row.items()}), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
