"""A few calls that between them take every path of top-k and the indexer, for compute-sanitizer to watch."""

import kernwright
import torch
from indexer_inputs import Requests, last_positions
from selection_inputs import KINDS, expect_indexer, expect_topk, expect_topk_indices, make_cache, make_queries, make_row

generator = torch.Generator("cuda").manual_seed(0)
lengths = torch.tensor([9001, 9001, 9001, 50, 9001, 8000, 9001, 9001, 2100, 301] * 2, device="cuda", dtype=torch.int32)
scores = torch.stack([make_row(kind, 9001, 300, torch.float32, generator) for kind in KINDS])
expect_topk(kernwright.ops.topk(scores, 300, lengths), scores, 300, lengths)
expect_topk_indices(kernwright.ops.topk_indices(scores, 2048, starts=lengths % 7), scores, 2048, starts=lengths % 7)
expect_topk_indices(kernwright.ops.topk_indices(scores[3, 1:], 9)[None], scores[3:4, 1:], 9)

vectors = torch.randn(3, 5, 128, device="cuda", dtype=torch.bfloat16)
kernwright.ops.quantize_indexer_queries(vectors, vectors[..., 0].float())
slots = torch.tensor([63, -1, 64, 0, 32], device="cuda")
kernwright.ops.store_indexer_keys(vectors[2], torch.zeros(2, 32, 132, device="cuda", dtype=torch.uint8), slots)

q, weights = make_queries(4, 64, generator, whole=True)
table = torch.randint(50, (4, 141), device="cuda", dtype=torch.int32)
inputs = q, make_cache(50, generator, whole=True), weights, lengths[2:6], table
expect_indexer(kernwright.ops.indexer(*inputs, 300), *inputs)

for steps in ([3, 1], [520, 1]):  # scored at once, and streamed
    held = Requests([700, 333])
    (lengths, requests), (q, weights) = last_positions(held.sizes, steps), held.queries(sum(steps), 32)
    (cache, table), (keys, scales, starts) = held.paged(32), held.unpaged()
    positions = kernwright.ops.indexer(q, cache, weights, lengths, table, 300, requests=requests, positions=True)
    held.expect(positions, q, weights, lengths, requests)
    bounds = starts[requests.long()], starts[requests.long()] + lengths
    chosen = kernwright.ops.indexer_unpaged(q, keys, scales, weights, *bounds, 300, positions=True, with_scores=True)
    held.expect(chosen[0], q, weights, lengths, requests, chosen[1])
print("toured")
