"""The host's time for one eager call of sparse attention, beside the Triton baseline's."""

import statistics
import time
from functools import partial

import kernwright
import torch
import triton_attention
from cases_attention import SCALE, caches, randn, scattered

CALLS, BATCHES = 100, 101  # a batch is too short to fill the stream's queue, which would make the host wait


def batch_us(call):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    return (time.perf_counter() - start) / CALLS * 1e6


def main():
    arguments = (randn(8, 16, 512), randn(8, 16, 64), *caches(), scattered(8, 1152)[0], SCALE)
    calls = {
        "kernwright.ops": partial(kernwright.ops.sparse_attention, *arguments),
        "torch.ops.kernwright": partial(torch.ops.kernwright.sparse_attention, *arguments),
        "triton": partial(triton_attention.sparse_attention, *arguments, splits=16, block=64, warps=4, stages=2),
    }
    with kernwright.tuning():
        for call in calls.values():
            call()
    samples = [[batch_us(call) for call in calls.values()] for _ in range(BATCHES)]
    medians = dict(zip(calls, map(statistics.median, zip(*samples))))
    for name, us in medians.items():
        print(f"{name:22} {us:6.1f} us of host time, {us / medians['triton']:.2f} of Triton's")


if __name__ == "__main__":
    main()
