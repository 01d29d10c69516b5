"""Scores the search on recorded spaces: the best time of a space over the best that a replay finds. It needs no GPU."""

import argparse
import os
import statistics
from pathlib import Path

from neighbours import autotune


def score(recording, seed, words):
    result = autotune(os.devnull, "replay", recording, f"--seed={seed}", *words)
    return result["space_best_us"] / result["best_us"] if result["best_us"] else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to autotune replay.")
    parser.add_argument("recordings", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--first-seed", type=int, default=0)
    options, words = parser.parse_known_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    means = []
    for recording in options.recordings:
        scores = [score(recording, seed, words) for seed in seeds]
        means.append(statistics.mean(scores))
        print(f"{recording.stem:32} {means[-1]:.3f}   worst seed {min(scores):.2f}", flush=True)
    print(f"{'mean':32} {statistics.mean(means):.3f}")


if __name__ == "__main__":
    main()
