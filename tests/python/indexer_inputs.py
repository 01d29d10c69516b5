"""Requests with their keys, laid out in each way that the indexer reads, and the right answers for any queries."""

import math

import torch
from selection_inputs import make_queries
from torch.nn.functional import pad

I32 = {"device": "cuda", "dtype": torch.int32}


def ints(values, device="cuda"):
    return torch.as_tensor(values, device=device, dtype=torch.int32)


def last_positions(ends, steps, device="cuda"):
    """(lengths, requests), where request r has `steps[r]` queries, at its last positions."""
    lengths = [length for end, count in zip(ends, steps) for length in range(end - count + 1, end + 1)]
    return ints(lengths, device), ints([r for r, count in enumerate(steps) for _ in range(count)], device)


class Requests:
    """With `whole`, keys and queries are small whole numbers. A score is then rounded once, in any order of the sum."""

    def __init__(self, sizes, whole=True, seed=0, device="cuda"):
        self.sizes, self.whole, self.device = sizes, whole, device
        self.generator = torch.Generator(device).manual_seed(seed)
        self.on = {"generator": self.generator, "device": device}
        self.keys = [torch.randn(size, 128, **self.on) for size in sizes]
        self.keys = [(keys.round() if whole else keys).to(torch.float8_e4m3fn).view(torch.uint8) for keys in self.keys]
        self.scales = [torch.rand(size, **self.on) + 0.5 for size in sizes]

    def queries(self, rows, heads=64):
        return make_queries(rows, heads, self.generator, self.whole)

    def paged(self, page_size=64, most_length=0):
        """(cache, table). Unused slots hold NaN, and unused entries name no page."""
        pages, counts = [], [-(-size // page_size) for size in self.sizes]
        for keys, scales in zip(self.keys, self.scales):
            unused = -len(keys) % page_size
            codes = pad(keys, (0, 0, 0, unused), value=0x7F).view(-1, 128 * page_size)
            scales = pad(scales, (0, unused), value=math.nan).view(torch.uint8).view(-1, 4 * page_size)
            pages.append(torch.cat([codes, scales], 1))
        order = torch.randperm(sum(counts), **self.on)
        table = torch.full(
            (len(counts), max(*counts, most_length // page_size)), 2**31 - 1, device=self.device, dtype=torch.int32
        )
        for row, own in zip(table, order.split(counts)):
            row[: len(own)] = own
        return torch.cat(pages)[order.argsort()].view(-1, page_size, 1, 132), table

    def unpaged(self):
        """(keys, scales, each request's start)."""
        starts = ints([0, *self.sizes[:-1]], self.device).cumsum(0).int()
        return torch.cat(self.keys).view(torch.float8_e4m3fn), torch.cat(self.scales), starts

    def scores(self, request, q, weights):
        """Of all that request's keys, for each query."""
        keys, scales = self.keys[request].view(torch.float8_e4m3fn).float(), self.scales[request]
        dots = q.float() @ (keys * scales.sign()[:, None]).T
        return (weights[:, None] @ dots.relu_())[:, 0] * scales.abs()

    def expect(self, positions, q, weights, lengths, requests, values=None):
        """Each row has exactly its best positions and then -1, and `values` has their scores and then -inf."""
        k = positions.shape[1]
        assert (positions[(requests < 0) | (requests >= len(self.sizes))] == -1).all(), "a row with no request"
        for request, size in enumerate(self.sizes):
            own, width = (requests == request).nonzero()[:, 0], max(size, k)
            for rows in own.split(max(1, (1 << 27) // (q.shape[1] * width))) if len(own) else ():
                length = lengths[rows, None].clamp(0, size)
                scores = pad(
                    self.scores(request, q.view(torch.uint8)[rows].view(q.dtype), weights[rows]), (0, width - size)
                )
                scores = (scores + 0).masked_fill_(torch.arange(width, device=self.device) >= length, -math.inf)
                is_padding = torch.arange(k, device=self.device) >= length
                best = scores.sort(descending=True, stable=True).indices[:, :k].masked_fill(is_padding, -1)
                got = positions[rows].long()
                wrong = (got.sort().values != best.sort().values).any(1) | ((got < 0) != is_padding).any(1)
                assert not wrong.any(), f"wrong positions in {int(wrong.sum())} rows: {rows[wrong][:8].tolist()}"
                if values is not None:
                    want = scores.gather(1, got.clamp(min=0)).masked_fill(is_padding, -math.inf)
                    assert torch.equal(values[rows], want), f"wrong scores for request {request}"


def slots_of(positions, table, requests, page_size=64):
    pages = table[requests.clamp(0, len(table) - 1).long()[:, None], positions.clamp(min=0).long() // page_size]
    return (pages * page_size + positions % page_size).masked_fill(positions < 0, -1)
