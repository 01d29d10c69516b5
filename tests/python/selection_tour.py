"""A few calls that between them take every path of top-k and the indexer, for compute-sanitizer to watch."""

import kernwright
import torch
from selection_inputs import KINDS, expect_indexer, expect_topk, make_cache, make_queries, make_row

generator = torch.Generator("cuda").manual_seed(0)
lengths = torch.tensor([9001, 9001, 9001, 50, 9001, 8000, 9001, 9001] * 2, device="cuda", dtype=torch.int32)
scores = torch.stack([make_row(kind, 9001, 300, torch.float32, generator) for kind in KINDS])
expect_topk(kernwright.ops.topk(scores, 300, lengths), scores, 300, lengths)

q, weights = make_queries(4, 64, generator, whole=True)
table = torch.randint(50, (4, 141), device="cuda", dtype=torch.int32)
inputs = q, make_cache(50, generator, whole=True), weights, lengths[2:6], table
expect_indexer(kernwright.ops.indexer(*inputs, 300), *inputs)
print("toured")
