"""Seeded hard inputs for top-k and the indexer, and what the right answers are."""

import math

import torch

BITS = {torch.float32: torch.int32, torch.bfloat16: torch.int16, torch.float16: torch.int16}


def pick(values, count, generator):
    return values[torch.randint(len(values), (count,), generator=generator, device=generator.device)]


def make_row(kind, cols, k, dtype, generator):
    on = {"generator": generator, "device": generator.device}
    normal, luck = torch.randn(cols, **on), torch.rand(cols, **on)
    ramp = torch.arange(cols, device=generator.device) / 64
    special = [0.0, -0.0, math.inf, -math.inf, math.nan, -math.nan, 1e-45, -1e-45, 6e-8, 3e38, -3e38]
    special = torch.tensor(special, device=generator.device)
    few = luck * cols < k / 2
    if kind == "any_bits":
        return torch.randint(256, (cols * dtype.itemsize,), dtype=torch.uint8, **on).view(dtype)
    return {
        "normal": lambda: normal,
        "clustered": lambda: 1 + 0.001 * luck,
        "equal": lambda: normal[:1].expand(cols),
        "two_values": lambda: few.float(),
        "ties_at_the_cut": lambda: torch.where(few, 2 + normal.abs(), normal.clamp(max=1).round()),
        "sparse_ties": lambda: (normal * 16).round(),
        "special": lambda: pick(special, cols, generator),
        "some_special": lambda: torch.where(few, pick(special, cols, generator), normal),
        "zeros": lambda: pick(special[:2], cols, generator),
        "masked": lambda: torch.where(few, normal, -math.inf),
        "masked_finite": lambda: torch.where(luck < 0.4, normal, -6e4),
        "ascending": lambda: ramp,
        "descending": lambda: -ramp,
        "outliers": lambda: torch.where(luck < 0.004, 1e4 * normal, 1 + 0.001 * luck),
        "heavy_tails": lambda: normal / normal.roll(1),
        "masked_end": lambda: torch.where(ramp * 64 < 2 * k * luck[0], normal, -math.inf),
        "huge": lambda: 1e30 * normal,
        "probabilities": lambda: (8 * normal).softmax(0),
        "nested": lambda: torch.where(few, normal * (-100 * luck.flip(0)).exp2(), (4 * luck).floor() * 1e-45),
    }[kind]().to(dtype)


KINDS = ["normal", "clustered", "equal", "two_values", "ties_at_the_cut", "sparse_ties", "special", "some_special"]
KINDS += ["zeros", "masked", "masked_finite", "ascending", "descending", "probabilities", "nested", "any_bits"]
KINDS += ["outliers", "heavy_tails", "masked_end", "huge"]


def make_batch(chance, k, dtype, most_cols, device, rows=4):
    """Scores as a view that starts at any element, and lengths at and around every edge. `chance` is a Random."""
    generator = torch.Generator(device).manual_seed(chance.getrandbits(32))
    cols = chance.choice([most_cols, chance.randint(most_cols // 2 + 1, most_cols)])
    skip = chance.randrange(9)
    scores = torch.full((rows, skip + cols + chance.randrange(9)), math.nan, dtype=dtype, device=device)
    scores = scores[:, skip : skip + cols]
    for row in scores:
        row.copy_(make_row(chance.choice(KINDS), cols, k, dtype, generator))
    edges = [0, -5, 1, k - 1, k, k + 1, 8192, 8193, cols + 7, 2**31 - 1]
    lengths = [chance.choice([cols, chance.randint(0, cols), chance.choice(edges)]) for _ in range(rows)]
    return scores, torch.tensor(lengths, dtype=torch.int32, device=device)


def stable_sort(scores, k, lengths=None):
    """(values, indices), worked out on the CPU, whose sort treats every NaN alike and both zeros as equal."""
    scores = scores.cpu()
    values = torch.full((len(scores), k), -math.inf, dtype=scores.dtype)
    indices = torch.full((len(scores), k), -1, dtype=torch.int32)
    for r, row in enumerate(scores):
        row = row if lengths is None else row[: max(int(lengths[r]), 0)]
        order = row.float().sort(descending=True, stable=True).indices[:k]
        values.view(BITS[row.dtype])[r, : len(order)] = row.view(BITS[row.dtype])[order]
        indices[r, : len(order)] = order
    return values, indices


def expect_topk(result, scores, k, lengths=None, ordered=True):
    got, want = (
        (values.cpu().view(BITS[scores.dtype]), indices.cpu())
        for values, indices in (result, stable_sort(scores, k, None if lengths is None else lengths.cpu()))
    )
    assert torch.equal(got[1] < 0, want[1] < 0), "padding is out of place"
    if not ordered:
        got, want = ([part.gather(1, pair[1].argsort()) for part in pair] for pair in (got, want))
    assert torch.equal(got[1], want[1]), "wrong indices"
    assert torch.equal(got[0], want[0]), "wrong bits in the values"


def expect_topk_indices(indices, scores, k, lengths=None, starts=None):
    scores, got = scores.cpu(), indices.cpu()
    for r, row in enumerate(scores):
        row = row if starts is None else row[max(int(starts[r]), 0) :]
        want = stable_sort(row[None], k, None if lengths is None else [lengths[r]])[1][0]
        assert torch.equal(got[r] < 0, want < 0), f"row {r}: padding is out of place"
        assert torch.equal(got[r].sort().values, want.sort().values), f"row {r}: wrong indices"


def make_cache(pages, generator, whole=False):
    """With `whole`, keys are small whole numbers, so that every sum is exact."""
    on = {"generator": generator, "device": generator.device}
    keys = torch.randn(pages, 8192, **on)
    keys = (keys.round() if whole else keys).to(torch.float8_e4m3fn)
    return torch.cat([keys.view(torch.uint8), (torch.rand(pages, 64, **on) + 0.5).view(torch.uint8)], 1)


def make_queries(rows, heads, generator, whole=False):
    on = {"generator": generator, "device": generator.device}
    q, weights = torch.randn(rows, heads, 128, **on), torch.randn(rows, heads, **on)
    return (q.round() if whole else q).to(torch.float8_e4m3fn), (8 * weights).round() if whole else weights


def indexer_scores(q, cache, weights, length, pages):
    """One row's float64 scores, and their slots."""
    length = min(max(int(length), 0), 64 * len(pages))
    pages = pages[: -(-length // 64)].long()
    raw = cache.flatten(1)[pages]
    keys = raw[:, :8192].contiguous().view(torch.float8_e4m3fn).double().view(-1, 128)
    keys = keys * raw[:, 8192:].contiguous().view(torch.float32).view(-1, 1)
    slots = (pages[:, None] * 64 + torch.arange(64, device=pages.device)).flatten()
    return (keys[:length] @ q.double().T).relu() @ weights.double(), slots[:length]


def expect_indexer(result, q, cache, weights, lengths, table):
    """For inputs whose sums are exact."""
    for r, row in enumerate(result.cpu()):
        scores, slots = (part.cpu() for part in indexer_scores(q[r], cache, weights[r], lengths[r], table[r]))
        best = slots[scores.float().sort(descending=True, stable=True).indices[: len(row)]]
        assert torch.equal(row[: len(best)].sort().values, best.sort().values.int()), f"row {r}: wrong slots"
        assert (row[len(best) :] == -1).all(), f"row {r}: wrong padding"
