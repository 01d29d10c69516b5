"""One decode step in one CUDA graph: the indexer chooses each row's slots, and sparse attention reads them.

The lengths live on the GPU, so the graph is replayed unchanged as they grow. Plain PyTorch checks each step.
"""

import kernwright
import torch

ROWS, HEADS, TOPK, TABLE_WIDTH, SCALE = 4, 16, 2048, 256, 0.135
PAGES = ROWS * TABLE_WIDTH

torch.manual_seed(0)
torch.set_default_device("cuda")
keys, scales = torch.randn(PAGES, 64, 128).to(torch.float8_e4m3fn), torch.rand(PAGES, 64) + 0.5
index_cache = torch.cat([keys.flatten(1).view(torch.uint8), scales.view(torch.uint8)], 1)
cache = torch.randn(PAGES, 64, 576, dtype=torch.bfloat16)
table = torch.randperm(PAGES, dtype=torch.int32).view(ROWS, TABLE_WIDTH)

# What changes from step to step is written into these in place.
index_q, weights = torch.zeros(ROWS, 64, 128, dtype=torch.float8_e4m3fn), torch.zeros(ROWS, 64)
q, lengths = torch.zeros(ROWS, HEADS, 576, dtype=torch.bfloat16), torch.zeros(ROWS, dtype=torch.int32)


def step():
    indices = kernwright.ops.indexer(index_q, index_cache, weights, lengths, table, TOPK)
    parts = q[..., :512], q[..., 512:], cache[..., :512], cache[..., 512:]
    return indices, kernwright.ops.sparse_attention(*parts, indices, SCALE)[0]


def check(row, indices, out):
    slots = (64 * table[row, :, None] + torch.arange(64)).flatten()[: lengths[row]]
    row_keys = keys.flatten(0, 1)[slots].double() * scales.flatten()[slots, None]
    scores = (row_keys @ index_q[row].double().T).relu() @ weights[row].double()
    chosen = torch.isin(slots, indices)
    assert chosen.sum() == (indices >= 0).sum() == min(TOPK, len(slots))
    assert chosen.all() or scores[~chosen].max() - scores[chosen].min() <= 5e-3 * scores.std()

    named = cache.flatten(0, 1)[slots[chosen]].double()
    want = (SCALE * q[row].double() @ named.T).softmax(-1) @ named[:, :512]
    assert ((out - want).norm(dim=-1) <= 6e-3 * want.norm(dim=-1)).all()


step()  # loads the kernels; `with kernwright.tuning():` around a typical step would tune them first
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    indices, out = step()

for longest in (1, TOPK - 1, TOPK, TOPK + 1, 9000, TABLE_WIDTH * 64):
    lengths.copy_(torch.tensor([-(-longest // (row + 1)) for row in range(ROWS)]))
    for tensor in (index_q, weights, q):
        tensor.copy_(torch.randn(tensor.shape))
    graph.replay()
    for row in range(ROWS):
        check(row, indices[row], out[row])
    print(f"lengths {lengths.tolist()}: right")
