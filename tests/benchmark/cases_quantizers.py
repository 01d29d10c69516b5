"""Quantizing the indexer's keys and queries, beside the same steps in PyTorch."""

from functools import partial

import reference
import torch
from case import Workload
from timing import sets_for

PAGES, HEADS, SCALE = 1024, 64, 128**-0.5


def keys(tokens):
    cache = torch.zeros(PAGES, 64 * 132, device="cuda", dtype=torch.uint8)
    codes, scales = cache[:, :8192].unflatten(1, (64, 128)), cache[:, 8192:].view(torch.float32)

    def in_torch(new, slots):
        new_codes, new_scales = reference.quantize_vectors(new)
        place = slots // 64, slots % 64
        codes[place], scales[place] = new_codes.view(torch.uint8), new_scales

    def check(_, new, slots):
        want_codes, want_scales = reference.quantize_vectors(new)
        assert torch.equal(codes[slots // 64, slots % 64], want_codes.view(torch.uint8)), "wrong codes"
        assert torch.equal(scales[slots // 64, slots % 64], want_scales), "wrong scales"

    sets = [
        (torch.randn(tokens, 128, device="cuda").bfloat16(), torch.randperm(PAGES * 64, device="cuda")[:tokens])
        for _ in range(sets_for(tokens * 256))
    ]
    yield Workload(
        sets, lambda kw, new, slots: kw.ops.store_indexer_keys(new, cache, slots), check, {"torch": [in_torch]}
    )


def queries(tokens):
    def in_torch(q, weights):
        codes, scales = reference.quantize_vectors(q)
        return codes, weights * scales * SCALE

    def check(result, q, weights):
        for got, want in zip(result, in_torch(q, weights)):
            assert torch.equal(got.view(torch.uint8), want.view(torch.uint8)), "wrong bits"

    sets = [
        (torch.randn(tokens, HEADS, 128, device="cuda").bfloat16(), torch.randn(tokens, HEADS, device="cuda"))
        for _ in range(sets_for(tokens * HEADS * 256))
    ]
    yield Workload(
        sets, lambda kw, *inputs: kw.ops.quantize_indexer_queries(*inputs, SCALE), check, {"torch": [in_torch]}
    )


CASES = {f"indexer-{case.__name__}/t{t}": partial(case, t) for case in (keys, queries) for t in (1, 64, 8192)}
