"""Batched top-k, and the indexer that scores a paged FP8 cache and keeps the best slots."""

import os
from functools import cache, partial
from pathlib import Path

import floors
import peers
import reference
import torch
from case import Workload, each
from timing import sets_for

K, PAGES = 2048, 49152


SCORES = {
    "normal": torch.randn,
    "clustered": lambda *shape, **on: 1 + 0.001 * torch.rand(*shape, **on),
    "equal": torch.ones,
    "outliers": lambda *shape, **on: torch.where(
        torch.rand(*shape, **on) < 0.004, 1e4 * torch.randn(*shape, **on), SCORES["clustered"](*shape, **on)
    ),
    "ascending": lambda *shape, **on: torch.rand(*shape, **on).sort().values,
}


def topk(rows, length, ordered, kind="normal"):
    def check(result, scores):
        values, indices = result
        got, want = indices.cpu(), reference.topk(scores, K)
        assert torch.equal(got, want) if ordered else torch.equal(got.sort().values, want.sort().values), (
            "wrong indices"
        )
        assert torch.equal(values, scores.gather(1, indices.long())), "values do not match indices"

    yield Workload(
        [(SCORES[kind](rows, length, device="cuda"),) for _ in range(sets_for(rows * length * 4))],
        lambda kw, scores: kw.ops.topk(scores, K, sorted=ordered),
        check,
        {"torch": [lambda scores: scores.topk(K, sorted=ordered)], "floor": each(floors.stream, floors.SETTINGS)},
    )


def ragged(rows, width):
    """Lengths from K to the width, beside one torch.topk for each row, which is told the lengths on the host."""
    lengths = torch.randint(K, width + 1, (rows,), generator=torch.Generator().manual_seed(0), dtype=torch.int32)
    on_gpu, on_host = lengths.cuda(), lengths.tolist()

    def check(result, scores):
        assert torch.equal(result[1].cpu(), reference.topk(scores, K, lengths)), "wrong indices"

    yield Workload(
        [(torch.randn(rows, width, device="cuda"),) for _ in range(sets_for(sum(on_host) * 4))],
        lambda kw, scores: kw.ops.topk(scores, K, on_gpu),
        check,
        {"torch": [lambda scores: [row[:length].topk(K) for row, length in zip(scores, on_host)]]},
    )


def lengths_between(rows, low, high):
    """Log-uniform, and one of them is `high`."""
    lengths = (low * (high / low) ** torch.rand(rows, generator=torch.Generator().manual_seed(rows))).int()
    lengths[rows // 2] = high
    return lengths.cuda()


def select(rows, width, kind="normal", between=None):
    """The unsorted indices alone, which is what the engines' own kernels give."""
    lengths = lengths_between(rows, *between) if between else torch.full((rows,), width, **peers.I32)

    def check(result, scores):
        assert torch.equal(result.cpu().sort().values, reference.topk(scores, K, lengths).sort().values), (
            "wrong indices"
        )

    def check_peer(result, scores):  # they break ties in other ways
        def taken(indices):
            return scores.gather(1, indices.clamp(min=0).long()).masked_fill(indices < 0, -torch.inf).sort().values

        assert torch.equal(taken(result), taken(reference.topk(scores, K, lengths).cuda())), "wrong scores"

    rivals, count = peers.selection(lengths, K), sets_for(max(4 * int(lengths.sum()), rows * width))
    yield Workload(
        [(SCORES[kind](rows, width, device="cuda"),) for _ in range(count)],
        lambda kw, scores: kw.ops.topk_indices(scores, K, lengths if between else None),
        check,
        rivals,
        dict.fromkeys(rivals, check_peer),
    )


@cache
def key_cache():
    keys = torch.randn(PAGES, 8192, device="cuda").to(torch.float8_e4m3fn)
    scales = torch.rand(PAGES, 64, device="cuda") + 0.5
    return torch.cat([keys.view(torch.uint8), scales.view(torch.uint8)], 1).view(PAGES, 64, 1, 132)


def check_indexer(result, q, keys, weights, lengths, table):
    for r, length in enumerate(lengths.tolist()):
        scores, slots = reference.indexer_scores(q[r], keys, weights[r], length, table[r])
        count = min(K, len(slots))
        chosen = torch.isin(slots, result[r, :count])
        assert chosen.sum() == count and (result[r, count:] == -1).all(), f"row {r}: repeated, foreign or missing slots"
        if count < len(slots):
            missed_by = scores[~chosen].max() - scores[chosen].min()
            assert missed_by <= 5e-3 * scores.std(), f"row {r}: a better slot was left out"


def indexer_workload(lengths, floor):
    rows, width = len(lengths), -(-max(lengths) // 64)
    count = sets_for(sum(lengths) * 132, most=32 if not floor else 128)
    order = torch.randperm(PAGES, device="cuda", dtype=torch.int32)
    tables = order[torch.arange(count * rows * width, device="cuda") % PAGES].view(count, rows, width)
    lens = torch.tensor(lengths, device="cuda", dtype=torch.int32)
    sets = [
        (
            torch.randn(rows, 64, 128, device="cuda").to(torch.float8_e4m3fn),
            key_cache(),
            torch.randn(rows, 64, device="cuda"),
            lens,
            table,
        )
        for table in tables
    ]
    rivals = {}
    if floor:  # the same number of bytes, read in one piece
        first_page = {table.data_ptr(): n * rows * width % (PAGES - rows * width) for n, (*_, table) in enumerate(sets)}
        rivals["floor"] = each(
            lambda q, keys, w, n, table, **s: floors.stream(keys[first_page[table.data_ptr()] :][: rows * width], **s),
            floors.SETTINGS,
        )
    return Workload(sets, lambda kw, *inputs: kw.ops.indexer(*inputs, K), check_indexer, rivals)


def indexer(rows, length):
    yield indexer_workload([length] * rows, floor=True)


def contest():
    """Real row lengths, from the file that the user names."""
    named = os.environ.get("KERNWRIGHT_CONTEST_LENGTHS")
    for line in Path(named).read_text().splitlines() if named else ():
        yield indexer_workload([int(n) for n in line.split()], floor=False)


SIZES = ((1, 8192), (16, 8192), (4, 32768), (1, 131072), (64, 32768), (64, 131072), (256, 32768))
SORTED_SIZES = ((16, 8192), (64, 32768))
CASES = {
    **{f"topk/{r}x{n}": partial(topk, r, n, False) for r, n in SIZES},
    **{f"topk-sorted/{r}x{n}": partial(topk, r, n, True) for r, n in SORTED_SIZES},
    **{
        f"topk-{kind}/{'sorted-' * ordered}{r}x{n}": partial(topk, r, n, ordered, kind)
        for kind in ("clustered", "equal")
        for ordered, sizes in ((False, SIZES), (True, SORTED_SIZES))
        for r, n in sizes
    },
    "topk-ragged/64x32768": partial(ragged, 64, 32768),
    **{f"select/{r}x{n}": partial(select, r, n) for r, n in ((1, 8192), (16, 8192), (1, 131072), (64, 32768))},
    **{f"select/{r}-short": partial(select, r, 163840, between=(1024, 8192)) for r in (5, 48)},
    **{f"select/64x32768-{kind}": partial(select, 64, 32768, kind) for kind in ("outliers", "ascending")},
    "indexer/contest": contest,
    **{
        f"indexer/{r}x{n}": partial(indexer, r, n)
        for r, n in ((1, 32768), (8, 32768), (32, 32768), (64, 8192), (1, 131072))
    },
}
