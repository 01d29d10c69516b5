"""growing_k.py OPERATOR: calls it with k = min(2048, length) at every length, as DeepSeek's own code does."""

import sys

import kernwright
import torch
from selection_inputs import expect_topk, expect_topk_indices, make_cache, make_queries

MOST = 2048
name = sys.argv[1]
operator = getattr(kernwright.ops, name)
generator = torch.Generator("cuda").manual_seed(0)


def eager_and_compiled(function):
    return function, torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")


def grow_scores():
    expect = expect_topk if name == "topk" else expect_topk_indices
    all_scores = torch.randn(2, MOST, device="cuda", generator=generator).round(decimals=2)
    forms = eager_and_compiled(lambda scores: operator(scores, min(MOST, scores.shape[-1])))
    for length in range(1, MOST + 1):
        scores = all_scores[:, :length].clone(memory_format=torch.contiguous_format)
        expect(forms[length % 2](scores), scores, length)


def grow_context():
    (q, weights), cache = make_queries(1, 64, generator), make_cache(MOST // 64, generator)
    pages = torch.randperm(len(cache), device="cuda", dtype=torch.int32, generator=generator)
    slots = (64 * pages[:, None] + torch.arange(64, device="cuda", dtype=torch.int32)).view(1, MOST)
    forms = eager_and_compiled(lambda seen, *inputs: operator(*inputs, min(MOST, seen.shape[0])))
    for length in range(1, MOST + 1):
        table, lengths = pages[: -(-length // 64)].clone()[None], pages.new_full((1,), length)
        assert torch.equal(forms[length % 2](torch.empty(length), q, cache, weights, lengths, table), slots[:, :length])


if name == "indexer":
    grow_context()
else:
    grow_scores()
