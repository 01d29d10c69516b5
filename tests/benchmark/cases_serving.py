"""Sparse attention as an engine runs it: batches that divide the GPU badly, ragged rows, speculation and prompts.

Inputs are synthetic. Neighbouring queries of one request share about 70% of their slots, which is an assumption.
"""

from functools import partial

import torch
from cases_attention import BF16_BYTES, FP8_BYTES, PAGES, TOPK, bf16, fp8, scattered
from cases_selection import lengths_between


def alike(lengths):
    """Positions for one request's queries: the best by a shared importance plus each query's own noise, then -1."""
    width = int(lengths.max())
    scores = torch.randn(width, device="cuda") + 0.3 * torch.randn(len(lengths), width, device="cuda")
    scores.masked_fill_(torch.arange(width, device="cuda") >= lengths[:, None], -torch.inf)
    picks = scores.topk(TOPK).indices
    return picks.masked_fill(picks >= lengths[:, None], -1)


def ragged(tokens, row_bytes):
    valid = torch.arange(TOPK, device="cuda") < lengths_between(tokens, 128, 32768)[:, None]
    return [torch.where(valid, indices, -1) for indices in scattered(tokens, row_bytes // 2)]


def speculative(steps, tokens, row_bytes):
    """Each request has `steps` queries."""
    pool, where = alike(torch.full((steps,), 32768, device="cuda")).unique(return_inverse=True)
    return [slots[:, where].reshape(tokens, TOPK) for slots in scattered(tokens // steps, row_bytes, len(pool))]


def prompt(tokens, _):
    """The last tokens of a request of 32768."""
    lengths = torch.arange(32769 - tokens, 32769, device="cuda")
    prompts = [(alike(lengths), torch.randperm(PAGES, device="cuda")) for _ in range(2)]
    return [(table[picks // 64] * 64 + picks % 64).int() for picks, table in prompts]


def attention(heads, tokens, make_indices=scattered, is_fp8=False):
    baselines = ("floor",) if make_indices in (scattered, ragged) else ()  # it would read a shared slot many times
    if is_fp8:
        yield fp8(heads, make_indices(tokens, FP8_BYTES), baselines)
    else:
        yield bf16(heads, make_indices(tokens, BF16_BYTES), baselines, is_joined=True)


on_fp8 = partial(attention, is_fp8=True)
CASES = {
    **{f"batch/h{h}-t{t}": partial(attention, h, t) for h, t in ((16, 160), (16, 384), (64, 160), (128, 96))},
    "batch/h128-t160-ragged": partial(attention, 128, 160, ragged),
    "batch/h16-spec24x4": partial(attention, 16, 96, partial(speculative, 4)),
    **{f"batch/fp8-h{h}-t{t}": partial(on_fp8, h, t) for h, t in ((8, 24), (16, 96), (64, 160), (128, 96))},
    "batch/fp8-h128-t160-ragged": partial(on_fp8, 128, 160, ragged),
    "batch/fp8-h16-spec24x4": partial(on_fp8, 16, 96, partial(speculative, 4)),
    "batch/fp8-h128-spec74x2": partial(on_fp8, 128, 148, partial(speculative, 2)),
    **{f"prompt/h{h}": partial(attention, h, 4096, prompt) for h in (8, 16, 64, 128)},
    "prompt/fp8-h16": partial(on_fp8, 16, 4096, prompt),
}
