"""What a new user loses by not tuning: each seeded shape's variant with an empty database, timed beside its winner.

The first half of the shapes fall under keys that have shipped winners, and the rest do not. None has a size that a
case of the scoreboard has.
"""

import argparse
import os
import random
import re
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

from kernwright._command import AUTOTUNE
from neighbours import autotune, spell, time_in_turn

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[1] / "scripts/shipped"))
import keys  # noqa: E402

PATIENCE = "--timeout=2m"  # a trial may wait for its turn
BENCHMARKED = {number for path in HERE.glob("cases_*.py") for number in re.findall(r"\d+", path.read_text())}
HEADS, TOPKS, WIDTHS = (4, 12, 16, 24, 32, 48, 64, 96, 128), (512, 1024, 2048, 4096), (1536, 2048, 4096, 8192, 11008)
# Kernels, with the most of their first dimension, and values for some others.
OTHERS = [
    ("sparse_attention", {"tokens": 1024, "heads": HEADS, "topk": TOPKS}),
    ("sparse_attention_fp8", {"tokens": 1024, "heads": HEADS, "topk": TOPKS}),
    ("sparse_attention_packed", {"tokens": 512, "heads": HEADS, "topk": TOPKS, "slot_bytes": (584, 528)}),
    ("indexer", {"rows": 128, "width": (100, 400, 1500), "heads": (16, 32, 64), "k": TOPKS}),
    ("topk_indices", {"rows": 256, "cols": (5000, 20000, 100000), "k": TOPKS}),
    ("ternary_linear", {"tokens": 512, "outputs": WIDTHS, "inputs": WIDTHS}),
]


def listed_shapes(chance):
    """One of the keys that are listed for shipping, at any size in its first bucket."""
    listed = [key for line in keys.read(AUTOTUNE) for key in line if key.name[1] == "default"]
    while True:
        key = chance.choice(listed)
        name, bucket = next(iter(keys.parse(key.name[2]).items()))
        ends = [int(end) for end in bucket.split("..")]
        yield key.source, keys.parse(key.shape) | {name: chance.randint(ends[0], ends[-1])}


def other_shapes(chance):
    while True:
        kernel, choices = chance.choice(OTHERS)
        (name, most), *others = choices.items()
        yield kernel, {name: round(most ** chance.random())} | {name: chance.choice(values) for name, values in others}


def draw(candidates, wants_shipped):
    """Yields a kernel, a shape, and its variant with an empty database. No key comes twice."""
    seen = set()
    for kernel, values in islice(candidates, 10000):
        if str(next(iter(values.values()))) in BENCHMARKED:
            continue
        (row,) = keys.show_untuned(AUTOTUNE, kernel, spell(values))
        is_shipped = row.get("shipped", {}).get("key") == row["key"]
        if is_shipped == wants_shipped and (kernel, row["key"]) not in seen:
            seen.add((kernel, row["key"]))
            yield kernel, spell(values), row["variant"]


def tune(database, tuning, case):
    (tuned,) = autotune(database, case[0], f"--shape={case[1]}", "--require-gpu", PATIENCE, *tuning)
    return tuned


def loss(database, tuned, kernel, shape, untuned):
    """The untuned time over the tuned one, and a line that says so."""
    name = f"{kernel} {shape}, {tuned['trials']} trials"
    if tuned["variant"] == untuned:
        return 1, f"{name}: {tuned['median_us']:.2f} us, and untuned it runs the same variant"
    tuned_us, us = time_in_turn(database, kernel, shape, tuned["variant"], untuned)
    changes = spell({name: value for name, value in tuned["variant"].items() if untuned[name] != value})
    return us / tuned_us, f"{name}: {us:.2f} us, and {tuned_us:.2f} with {changes} ({us / tuned_us:.3f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to autotune.")
    parser.add_argument("--count", type=int, default=15, help="of shapes in each half")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path, help="keeps the winners, so that a later run carries on")
    parser.add_argument("--tuners", type=int, default=2, help="that take turns on the GPU; default: %(default)s")
    parser.add_argument("--list", action="store_true", help="only print the shapes; needs no GPU")
    options, tuning = parser.parse_known_args()
    cases = [
        case
        for is_shipped, shapes in ((True, listed_shapes), (False, other_shapes))
        for case in islice(draw(shapes(random.Random(options.seed)), is_shipped), options.count)
    ]
    if options.list:
        print(*(f"{kernel} {shape}" for kernel, shape, _ in cases), sep="\n")
        return
    ratios = []
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.tuners) as pool:
        os.environ.setdefault("KERNWRIGHT_TURNS", f"{scratch}/turns")
        database = (options.folder or Path(scratch)) / "tuned.db"
        winners = list(pool.map(partial(tune, database, tuning), cases))  # all first, as tuners disturb timings
        for tuned, case in zip(winners, cases):
            ratio, line = loss(database, tuned, *case)
            print(line, flush=True)
            ratios.append(ratio)
    median, worst = statistics.median(ratios), max(ratios)
    print(f"{len(ratios)} shapes, untuned over tuned: the median is {median:.3f}, and the worst {worst:.3f}")


if __name__ == "__main__":
    main()
