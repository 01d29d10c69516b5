"""Checks the product against reference.py, then times it beside the baselines and floors, in one run."""

import argparse
import json
import statistics
import sys
import time
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path

import cases_attention
import cases_bitnet
import cases_caches
import cases_indexer
import cases_quantizers
import cases_selection
import cases_serving
import torch
from timing import graph_us, replayed

CASES = cases_attention.CASES | cases_serving.CASES | cases_caches.CASES | cases_selection.CASES
CASES |= cases_indexer.CASES | cases_quantizers.CASES | cases_bitnet.CASES


def time_us(function, sets, replays):
    return graph_us([partial(function, *inputs) for inputs in sets], replays)


def best_us(settings, sets):
    """Times every setting briefly and the fastest one properly. Settings that do not fit the card are passed over."""
    quick = {}
    for function in settings:
        try:
            quick[function] = time_us(function, sets, 1) if len(settings) > 1 else 0
        except Exception as error:
            if type(error).__name__ != "OutOfResources":
                raise
    return time_us(min(quick, key=quick.get), sets, 9)


def check_rival(workload, name):
    for setting in workload.rivals[name] if name in workload.rival_checks else ():
        try:
            workload.rival_checks[name](setting(*workload.sets[0]), *workload.sets[0])
        except AssertionError as error:
            raise AssertionError(f"{name}, not the product: {error}") from None


def measure(case, product, rivals, tunes):
    """Geometric mean microseconds of each contender over the case's workloads."""
    times, workloads = defaultdict(list), list(case())
    if product and tunes and workloads:
        with product.tuning(batches=min(len(workloads), 64)):
            for workload in workloads:
                workload.product(product, *workload.sets[0])
    for workload in workloads:
        if product:
            run = partial(workload.product, product)
            workload.check(run(*workload.sets[-1]), *workload.sets[-1])
            workload.check(replayed(partial(run, *workload.sets[0])), *workload.sets[0])
            times["product"].append(time_us(run, workload.sets, 9))
            if workload.tokens:
                times["each_token"].append(times["product"][-1] / workload.tokens)
        for name, settings in workload.rivals.items():
            if rivals is None or name in rivals:
                check_rival(workload, name)
                times[name].append(best_us(settings, workload.sets))
    return {name: float(f"{statistics.geometric_mean(values):.4g}") for name, values in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=[""], help="run the cases whose names start with one of these")
    parser.add_argument("--no-product", action="store_true", help="time the baselines and floors alone")
    parser.add_argument("--rivals", type=lambda text: text.split(","), help="such as floor,torch; all unless given")
    parser.add_argument("--untuned", action="store_true", help="tune nothing: with an empty database, as a new user")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    options = parser.parse_args()
    warnings.simplefilter("ignore", DeprecationWarning)
    product = None if options.no_product else __import__("kernwright")
    device = torch.cuda.get_device_name()
    print(f"{device}; microseconds a call")
    results, wrong = {}, False
    for name, case in CASES.items():
        if not name.startswith(tuple(options.prefixes)):
            continue
        started = time.monotonic()
        torch.manual_seed(0)
        if product:
            product.use_profile("contest" if name.endswith("/contest") else "default")
        try:
            results[name] = measure(case, product, options.rivals, not options.untuned)
            line = "  ".join(f"{who} {us}" for who, us in results[name].items()) or "skipped: it has no data"
        except AssertionError as error:
            results[name], line, wrong = {"wrong": str(error)}, f"WRONG: {error}", True
        print(f"{name:30} {line}  ({time.monotonic() - started:.0f} s)", flush=True)
        if options.json:
            options.json.write_text(json.dumps({"device": device, "cases": results}, indent=1))
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
