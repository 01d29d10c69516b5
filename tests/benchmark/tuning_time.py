"""Times default tuning from an empty database, and compares its winners with those of longer searches.

`mma`, `wgmma` and `ternary` each tune a key that has no shipped winner, beside a search of ten times as many trials.
`range` tunes every bucket of a range, and `sample` then tunes some of them with 400 trials each. Two winners are always
timed in turn.
"""

import argparse
import tempfile
import time
from pathlib import Path

from neighbours import autotune, time_in_turn

KEYS = {
    "mma": ("sparse_attention", "tokens=26,heads=16"),
    "wgmma": ("sparse_attention", "tokens=48,heads=128"),
    "ternary": ("ternary_linear", "tokens=64,outputs=4096,inputs=4096"),
}
RANGE = ("sparse_attention", "tokens=1..256")
SAMPLE = ["tokens=6", "tokens=26", "tokens=88"]
KINDS = ("compiling", "checking", "timing")


def tune_afresh(database, kernel, shape):
    database.unlink(missing_ok=True)
    started = time.perf_counter()
    results = autotune(database, kernel, f"--shape={shape}", "--require-gpu")
    seconds = time.perf_counter() - started

    def total(field):
        return sum(result["spent"][field] for result in results)

    trials = sum(result["trials"] for result in results)
    parts = ", ".join(f"{total(f'{kind}_seconds'):.1f} s {kind}" for kind in KINDS)
    print(
        f"{kernel} {shape}: {seconds:.1f} s for {trials} trials and {total('compiles')} compiles ({parts})", flush=True
    )
    return trials


def compare(database, kernel, shape, trials):
    """The longer search has a database of its own, so it knows nothing of the shorter one or of any neighbour."""
    longer = database.with_name(f"{kernel}-{shape}.db")
    (own,) = autotune(database, "show", kernel, f"--shape={shape}")
    if not own["tuned"]:
        raise SystemExit(f"{kernel} {shape} has no winner to compare; run the part `range` first")
    started = time.perf_counter()
    (other,) = autotune(longer, kernel, f"--shape={shape}", "--require-gpu", f"--trials={trials}", "--seed=1")
    search = f"{other['trials']} trials in {time.perf_counter() - started:.0f} s" if "trials" in other else "a search"
    longer_us, us = time_in_turn(database, kernel, shape, other["variant"], own["variant"])
    print(f"    {shape}: {us:.2f} us, and {longer_us:.2f} after {search} ({us / longer_us:.3f})", flush=True)


def measure(folder, parts):
    for part in parts:
        if part == "range":
            tune_afresh(folder / "range.db", *RANGE)
        elif part == "sample":
            for shape in SAMPLE:
                compare(folder / "range.db", RANGE[0], shape, 400)
        else:
            database = folder / f"{part}.db"
            compare(database, *KEYS[part], 10 * tune_afresh(database, *KEYS[part]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = [*KEYS, "range", "sample"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="these parts, in this order")
    parser.add_argument("--folder", type=Path, help="keeps the databases; a longer search there is not repeated")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(options.folder or Path(scratch), options.only)


if __name__ == "__main__":
    main()
