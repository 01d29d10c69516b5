"""The host's time for one eager call: beside the Triton baseline's, and for sizes that the process has not seen."""

import os
import sqlite3
import statistics
import time
from contextlib import closing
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


def each_us(operator, calls):
    times = []
    for arguments in calls:
        torch.cuda.synchronize()
        start = time.perf_counter()
        operator(*arguments)
        times.append((time.perf_counter() - start) * 1e6)
    return times


def token_counts():
    """The arguments of calls that all fall in one bucket."""
    q_nope, q_pe, indices = randn(512, 16, 512), randn(512, 16, 64), scattered(512, 1152)[0]
    return [(q_nope[:n], q_pe[:n], *caches(), indices[:n], SCALE) for n in range(257, 513)]


def table_widths():
    q, weights = randn(8, 64, 128).to(torch.float8_e4m3fn), randn(8, 64).float()
    cache = torch.zeros(128, 64 * 132, device="cuda", dtype=torch.uint8)
    table = torch.arange(128, device="cuda", dtype=torch.int32).repeat(8, 1)
    lengths = torch.full((8,), 4096, device="cuda", dtype=torch.int32)
    return [(q, cache, weights, lengths, table[:, :n].contiguous(), 2048) for n in range(65, 129)]


def time_new_sizes(what, operator, calls):
    """The first call loads the bucket. Half of the others run while another connection locks the database."""
    operator(*calls[0])
    times = {"new": each_us(operator, calls[1::2])}
    with closing(sqlite3.connect(os.environ["KERNWRIGHT_DB"])) as database:
        database.execute("BEGIN EXCLUSIVE")
        times["new, locked"] = each_us(operator, calls[2::2])
    times["known"] = each_us(operator, calls)
    for kind, us in times.items():
        print(f"{what + ', ' + kind:26} {statistics.median(us):6.1f} us of host time, and at most {max(us):.1f}")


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
        print(f"{name:26} {us:6.1f} us of host time, {us / medians['triton']:.2f} of Triton's")
    time_new_sizes("token count", kernwright.ops.sparse_attention, token_counts())
    time_new_sizes("table width", kernwright.ops.indexer, table_widths())


if __name__ == "__main__":
    main()
