"""The indexer as an engine runs it: decode, speculation and prompts, with one row of the table for each request."""

from functools import partial

import peers
import reference
import torch
from case import Workload
from cases_selection import PAGES, K, key_cache, lengths_between
from peers import I32
from timing import sets_for


def make_tables(ends, width, count):
    """Each names other pages than the one before, and page 0 past a request's end."""
    used, order = -(-ends // 64), torch.randperm(PAGES, **I32)
    column = torch.arange(width // 64, device="cuda")
    for n in range(count):
        first = n * int(used.sum()) + used.cumsum(0) - used
        yield torch.where(column < used[:, None], order[(first[:, None] + column) % PAGES], 0)


def ascending_cache(table):
    """One key under scales that grow along the table's first row, so that positive weights give ascending scores."""
    keys = key_cache().flatten(1).clone()
    keys[:, :8192] = keys[0, :128].repeat(64)
    keys[table[0].long(), 8192:] = (
        (1 + torch.arange(64.0 * table.shape[1], device="cuda")).view(torch.uint8).view(-1, 256)
    )
    return keys.view(PAGES, 64, 1, 132)


def index(requests, steps, length, heads=64, between=None, width=None, ascending=False):
    """Each request has `steps` queries, at its last positions."""
    ends = lengths_between(requests, *between) if between else torch.full((requests,), length, **I32)
    lengths = (ends[:, None] - steps + 1 + torch.arange(steps, **I32)).flatten()
    owners, rows, sets = torch.arange(requests, **I32).repeat_interleave(steps), requests * steps, []
    for table in make_tables(ends, width or length, 2 if steps > 8 else sets_for(int(ends.sum()) * 132, 64)):
        q = torch.randn(rows, heads, 128, device="cuda").to(torch.float8_e4m3fn)
        weights = torch.randn(rows, heads, device="cuda")
        sets.append(
            (q, ascending_cache(table), weights.abs(), table) if ascending else (q, key_cache(), weights, table)
        )

    def check(result, q, keys, weights, table, gives_slots=True):
        for r in {0, rows - 1, *torch.randperm(rows, generator=torch.Generator().manual_seed(0))[:6].tolist()}:
            scores, slots = reference.indexer_scores(q[r], keys, weights[r], int(lengths[r]), table[r // steps])
            chosen = torch.isin(slots if gives_slots else torch.arange(len(slots), device="cuda"), result[r])
            count = min(K, len(slots))
            assert chosen.sum() == count == (result[r] >= 0).sum(), f"row {r}: repeated, foreign or missing slots"
            if count < len(slots):
                missed_by = scores[~chosen].max() - scores[chosen].min()
                assert missed_by <= 5e-3 * scores.std(), f"row {r}: a better slot was left out"

    def product(kw, q, keys, weights, table):
        return kw.ops.indexer(q, keys, weights, lengths, table, K, requests=owners)

    rivals = {} if ascending else peers.indexer(lengths, steps, K)
    yield Workload(sets, product, check, rivals, dict.fromkeys(rivals, partial(check, gives_slots=False)))


CASES = {
    "index/1x131072": partial(index, 1, 1, 131072),
    "index/64x8192": partial(index, 64, 1, 8192),
    "index/5-short": partial(index, 5, 1, 8192, between=(2500, 8192), width=163840),
    "index/spec6x4-65536": partial(index, 6, 4, 65536),
    "index/spec24x4-32768": partial(index, 24, 4, 32768),
    "index/prompt8192-of-8192": partial(index, 1, 8192, 8192, width=163840),
    "index/prompt2048-of-32768": partial(index, 1, 2048, 32768),
    "index/prompt2048-of-32768-ascending": partial(index, 1, 2048, 32768, ascending=True),
    "index/prompt2048-of-131072": partial(index, 1, 2048, 131072),
    "index/prompt4096-of-32768-h32": partial(index, 1, 4096, 32768, 32),
}
