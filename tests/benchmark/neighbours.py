"""Tunes the smallest and the largest bucket of each kernel alone, and shows what that does to the other buckets.

A bucket that resolves as it does with an empty database runs the same code. Each of the others is timed beside that.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from kernwright._command import AUTOTUNE

LAYER = "outputs=6912,inputs=2560"
GRADIENTS = "x=true,xq_grad=true,w=true,mean=true,wq_grad=true,dx=true,dw=true"
# A kernel, its fixed dimensions, and the least and the most of each bucketed one.
SERIES = [
    ("sparse_attention", "heads=128", {"tokens": (1, 512)}),
    ("sparse_attention", "heads=32,topk=1024", {"tokens": (1, 1024)}),
    ("sparse_attention_fp8", "heads=16", {"tokens": (1, 4096)}),
    ("sparse_attention_packed", "heads=64,topk=128,extra_topk=512,extra_slot_bytes=584", {"tokens": (1, 512)}),
    ("sparse_attention_plain", "heads=16", {"tokens": (1, 512)}),
    ("store_packed_cache", "", {"tokens": (1, 8192)}),
    ("store_indexer_keys", "", {"tokens": (1, 8192)}),
    ("quantize_indexer_queries", "", {"tokens": (1, 8192)}),
    ("store_fp8_cache", "", {"tokens": (1, 8192)}),
    ("topk", "sorted=false", {"rows": (1, 256), "cols": (4096, 131072)}),
    ("indexer", "", {"rows": (1, 64), "width": (64, 512)}),
    ("quantize_activations", "inputs=2560", {"tokens": (1, 4096)}),
    ("ternary_linear", LAYER, {"tokens": (1, 4096)}),
    ("bit_linear_forward", LAYER, {"tokens": (1, 4096)}),
    ("bit_linear_operands", f"{LAYER},x=true,xq=true", {"tokens": (1, 4096)}),
    ("bit_linear_gradients", f"{LAYER},{GRADIENTS}", {"tokens": (1, 4096)}),
]


def autotune(database, *words):
    done = subprocess.run([AUTOTUNE, "--json", f"--db={database}", *words], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(done.stdout + done.stderr)
    return json.loads(done.stdout)


def spell(values):
    return ",".join(f"{name}={str(value).lower()}" for name, value in values.items())


def time_in_turn(database, kernel, shape, base, other, *options):
    """The microseconds of two variants."""
    script = Path(__file__).with_suffix(".lua")
    return autotune(database, "run", script, *options, "--", kernel, shape, spell(base), spell(other))


def choices(database, kernel, shapes):
    return {row["key"]: row for row in autotune(database, "show", kernel, f"--shape={shapes}")}


def compare(folder, kernel, fixed, ranges, tuning):
    def shape(value_of):
        return ",".join(filter(None, [spell({name: value_of(*ends) for name, ends in ranges.items()}), fixed]))

    everything = shape(lambda least, most: f"{least}..{most}")
    before = choices(folder / "empty.db", kernel, everything)
    for end in (min, max):
        database = folder / f"{end.__name__}.db"
        autotune(database, kernel, f"--shape={shape(end)}", "--require-gpu", *tuning)
        after = choices(database, kernel, everything)
        changed = [key for key, row in after.items() if not row["tuned"] and row["variant"] != before[key]["variant"]]
        print(f"{kernel} {shape(end)}: {len(changed)} of {len(before) - 1} other buckets change", flush=True)
        for key in changed:
            empty_us, us = time_in_turn(folder / "empty.db", kernel, key, before[key]["variant"], after[key]["variant"])
            print(
                f"    {key}: {us:.2f} us, and {empty_us:.2f} with an empty database ({us / empty_us:.3f})", flush=True
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to autotune.")
    parser.add_argument("--kernel", action="append", help="only this one")
    options, tuning = parser.parse_known_args()
    for kernel, fixed, ranges in SERIES:
        if not options.kernel or kernel in options.kernel:
            with tempfile.TemporaryDirectory() as folder:
                compare(Path(folder), kernel, fixed, ranges, tuning)


if __name__ == "__main__":
    main()
