"""How long `kernwright.prepare` takes from an empty database, and the slowest of the first calls after it."""

import os
import tempfile
import time

import kernwright
import torch
from cases_attention import SCALE, caches, randn, scattered

MOST_TOKENS = 512


def seconds(function, *arguments, **keywords):
    torch.cuda.synchronize()
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


def warm_up(heads):
    q_nope, q_pe = randn(MOST_TOKENS, heads, 512), randn(MOST_TOKENS, heads, 64)
    cache, indices, counts = caches(), scattered(MOST_TOKENS, 1152)[0], range(1, MOST_TOKENS + 1)
    preparing = seconds(kernwright.prepare, "sparse_attention", tokens=counts, heads=heads, topk=indices.shape[1])
    first = [seconds(kernwright.ops.sparse_attention, q_nope[:n], q_pe[:n], *cache, indices[:n], SCALE) for n in counts]
    print(
        f"{heads} heads, 1 to {MOST_TOKENS} tokens: prepared in {preparing:.2f} s on {len(os.sched_getaffinity(0))} "
        f"cores; the first call took {first[0] * 1e3:.1f} ms, and the slowest after it {max(first[1:]) * 1e3:.1f} ms"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["KERNWRIGHT_DB"] = f"{folder}/empty.db"
        for heads in (16, 128):
            warm_up(heads)
