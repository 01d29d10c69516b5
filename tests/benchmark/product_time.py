"""The product of tests/examples/product.lua beside cuBLAS. Tune each size first, as docs/performance.md does.

python tests/benchmark/product_time.py [SIZE ...]
"""

import statistics
import sys
from functools import partial
from pathlib import Path

import kernwright
import torch
from timing import graph_us, sets_for

ROUNDS = 5
product = kernwright.load(Path(__file__).parent.parent / "examples/product.lua")


def compare(size: int) -> None:
    """In alternate rounds, since a GPU that is held at its power limit slows down as it warms."""
    sets = [torch.randn(3, size, size, device="cuda", dtype=torch.bfloat16) for _ in range(sets_for(6 * size * size))]
    ours = [partial(product, a, b, c=c) for a, b, c in sets]
    theirs = [partial(torch.mm, a, b.T, out=c) for a, b, c in sets]
    a, b, _ = sets[0]
    torch.testing.assert_close(product(a, b), a @ b.T, atol=0.05, rtol=1 / 64)
    rounds = [(graph_us(ours, 5), graph_us(theirs, 5)) for _ in range(ROUNDS)]
    our_us, their_us = map(statistics.median, zip(*rounds))
    variant = product.resolve(a, b).variant
    print(f"{size}: {our_us:.2f} us, cuBLAS {their_us:.2f} us, ratio {our_us / their_us:.3f}; {variant}")


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    for word in sys.argv[1:] or ["1024", "4096"]:
        compare(int(word))
