"""Whether the contest case's time depends on the batch that comes first. It needs KERNWRIGHT_CONTEST_COUNTS.

Each key is tuned on all of its batches twice, forwards and backwards, each time from an empty database. The two sets of
winners are then timed in turn on every batch.
"""

import argparse
import statistics
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import kernwright
import numpy as np
from cases_attention import SCALE, contest
from neighbours import autotune
from timing import graph_us


def by_key(folder, workloads):
    """Each key's batches, as a count of tokens, a file of indices and the workload."""
    keys = defaultdict(list)
    for number, workload in enumerate(workloads):
        indices, file = workload.sets[0][-1], folder / f"{number}.npy"
        np.save(file, indices.cpu().numpy())
        (row,) = autotune(folder / "empty.db", "show", f"--shape=tokens={len(indices)}")
        keys[row["key"]].append((len(indices), file, workload))
    return keys


def tune(database, batches, options):
    shape = f"--shape=tokens={max(tokens for tokens, _, _ in batches)}"
    inputs = [f"--input=indices={file}" for _, file, _ in batches]
    (result,) = autotune(database, shape, "--profile=contest", "--require-gpu", *inputs, *options)
    print(f"  {database.stem}: {result['key']}, {result['trials']} trials on {len(batches)} batches", flush=True)
    return result["variant"]


def tune_both_ways(folder, batches, most, options):
    forwards = tune(folder / "forwards.db", batches[:most], options)
    return forwards, forwards if len(batches) == 1 else tune(folder / "backwards.db", batches[::-1][:most], options)


def time_in_turn(workload, variants):
    kernel = kernwright.load("sparse_attention")
    calls = [[partial(kernel, *inputs, SCALE, variant=variant) for inputs in workload.sets] for variant in variants]
    return [graph_us(each, 9) for each in calls]


def show(label, times):
    forwards, backwards = map(statistics.geometric_mean, zip(*times))
    print(f"{label}: {forwards:.2f} us forwards, {backwards:.2f} backwards ({backwards / forwards:.3f})", flush=True)


def measure(keys, winners):
    times = {key: [time_in_turn(workload, winners[key]) for _, _, workload in keys[key]] for key in keys}
    for key, own in times.items():
        show(key, own)
    show("all batches", [pair for own in times.values() for pair in own])


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to autotune.")
    parser.add_argument("--batches", type=int, default=64, help="tune on only so many of a key's first batches")
    options, tuning = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if not (keys := by_key(folder, contest())):
            parser.error("set KERNWRIGHT_CONTEST_COUNTS to a file with a line of valid counts for each batch")
        measure(keys, {key: tune_both_ways(folder, batches, options.batches, tuning) for key, batches in keys.items()})


if __name__ == "__main__":
    main()
