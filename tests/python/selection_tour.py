"""A few calls that between them take every path of top-k and the indexer, for compute-sanitizer to watch.

Inputs are made and results are checked on the CPU, so that the sanitizer need not load PyTorch's own kernels.
"""

import kernwright
import torch
from indexer_inputs import Requests, last_positions
from selection_inputs import KINDS, expect_indexer, expect_topk, expect_topk_indices, make_cache, make_queries, make_row


def call(name, *args, **kwargs):
    """The operator, from and to the CPU."""

    def moved(value):
        return value.cuda() if isinstance(value, torch.Tensor) else value

    result = getattr(kernwright.ops, name)(*map(moved, args), **{key: moved(value) for key, value in kwargs.items()})
    return result.cpu() if isinstance(result, torch.Tensor) else [part.cpu() for part in result or ()]


generator = torch.Generator().manual_seed(0)
lengths = torch.tensor([9001, 9001, 9001, 50, 9001, 8000, 9001, 9001, 2100, 301] * 2, dtype=torch.int32)
scores = torch.stack([make_row(kind, 9001, 300, torch.float32, generator) for kind in KINDS])
expect_topk(call("topk", scores, 300, lengths), scores, 300, lengths)
expect_topk_indices(call("topk_indices", scores, 2048, starts=lengths % 7), scores, 2048, starts=lengths % 7)
expect_topk_indices(call("topk_indices", scores[3].cuda()[1:], 9)[None], scores[3:4, 1:], 9)

vectors = torch.randn(3, 5, 128, generator=generator).bfloat16()
call("quantize_indexer_queries", vectors, vectors[..., 0].float())
call("store_indexer_keys", vectors[2], torch.zeros(2, 32, 132, dtype=torch.uint8), torch.tensor([63, -1, 64, 0, 32]))

q, weights = make_queries(4, 64, generator, whole=True)
table = torch.randint(50, (4, 141), dtype=torch.int32, generator=generator)
inputs = q, make_cache(50, generator, whole=True), weights, lengths[2:6], table
expect_indexer(call("indexer", *inputs, 512), *inputs)

for steps in ([3, 1], [520, 1]):  # scored at once, and streamed
    held = Requests([540, 333], device="cpu")
    (lengths, requests), (q, weights) = last_positions(held.sizes, steps, "cpu"), held.queries(sum(steps), 32)
    (cache, table), (keys, scales, starts) = held.paged(32), held.unpaged()
    positions = call("indexer", q, cache, weights, lengths, table, 300, requests=requests, positions=True)
    held.expect(positions, q, weights, lengths, requests)
    bounds = starts[requests.long()], starts[requests.long()] + lengths
    chosen = call("indexer_unpaged", q, keys, scales, weights, *bounds, 300, positions=True, with_scores=True)
    held.expect(chosen[0], q, weights, lengths, requests, chosen[1])
print("toured")
