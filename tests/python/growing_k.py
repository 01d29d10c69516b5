"""growing_k.py OPERATOR: calls it with k = min(2048, length) at every length, as DeepSeek's own code does."""

import sys

import kernwright
import torch
from selection_inputs import expect_topk, expect_topk_indices

operator = getattr(kernwright.ops, sys.argv[1])
expect = expect_topk if sys.argv[1] == "topk" else expect_topk_indices


def select(scores):
    return operator(scores, min(2048, scores.shape[-1]))


torch.manual_seed(0)
all_scores = torch.randn(2, 2048, device="cuda").round(decimals=2)
compiled = torch.compile(select, fullgraph=True, dynamic=True, backend="aot_eager")
for length in range(1, 2049):
    scores = all_scores[:, :length].clone(memory_format=torch.contiguous_format)
    expect((compiled if length % 2 else select)(scores), scores, length)
