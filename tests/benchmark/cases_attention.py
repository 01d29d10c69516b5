"""Sparse attention: decode on real row lengths and on full rows, prefill, and the FP8 cache."""

import os
from functools import cache, partial
from pathlib import Path

import floors
import reference
import torch
import triton_attention
from case import Workload, each, expect_close
from timing import sets_for

PAGES, TOPK, SCALE = 8462, 2048, 0.1352337788608801


def randn(*shape):
    return torch.randn(*shape, device="cuda", dtype=torch.bfloat16)


@cache
def caches():
    return randn(PAGES, 64, 512), randn(PAGES, 64, 64)


def check(result, q_nope, q_pe, ckv, kpe, indices, bound=6e-3):
    some = torch.randperm(len(indices), generator=torch.Generator().manual_seed(0))[:64].tolist()
    rows = sorted({0, *some, len(indices) - 1})
    out, lse = reference.sparse_attention(q_nope[rows], q_pe[rows], ckv, kpe, indices[rows], SCALE)
    expect_close("out", result[0][rows], out, bound)
    assert torch.isclose(result[1][rows].double(), lse, rtol=0, atol=10 * bound).all(), "lse differs"


def scattered(tokens, row_bytes):
    """Index sets of full rows, each slot used once."""
    count = sets_for(tokens * TOPK * row_bytes)
    slots = torch.randperm(PAGES * 64, device="cuda", dtype=torch.int32)
    return slots[torch.arange(count * tokens * TOPK, device="cuda") % len(slots)].view(count, tokens, TOPK)


def bf16(heads, index_sets, decoding=True):
    sets = [(randn(len(i), heads, 512), randn(len(i), heads, 64), *caches(), i) for i in index_sets]
    settings = [s for s in triton_attention.SETTINGS if s["splits"] * len(index_sets[0]) <= 4096]
    rivals = {"triton": each(partial(triton_attention.sparse_attention, sm_scale=SCALE), settings)}
    if decoding:
        rivals["torch"] = [partial(reference.batched_attention, sm_scale=SCALE)]
        rivals["floor"] = each(lambda qn, qp, ckv, kpe, i, **s: floors.gather((ckv, kpe), i, **s), floors.SETTINGS)
    return Workload(sets, lambda kw, *inputs: kw.ops.sparse_attention(*inputs, SCALE), check, rivals)


def contest():
    """Real valid counts; each row is a run of consecutive slots and then -1, as the captured rows mostly are."""
    position = torch.arange(TOPK, device="cuda", dtype=torch.int32)
    named = os.environ.get("KERNWRIGHT_CONTEST_COUNTS")
    for line in Path(named).read_text().splitlines() if named else ():
        counts = torch.tensor([int(n) for n in line.split()], device="cuda")[:, None]
        starts = torch.randint(1, PAGES - 32, (64, len(counts), 1), device="cuda", dtype=torch.int32) * 64
        yield bf16(16, torch.where(position < counts, starts + position, -1))


def decode(heads, tokens):
    yield bf16(heads, scattered(tokens, 1152))


def prefill(heads):
    picks = [torch.rand(4096, 8192, device="cuda").argsort()[:, :TOPK].int() + n * 8192 for n in range(2)]
    yield bf16(heads, picks, decoding=False)


def fp8(heads, tokens):
    packed = reference.pack_fp8_cache(*caches())
    yield Workload(
        [(randn(tokens, heads, 576), packed, i) for i in scattered(tokens, 656)],
        lambda kw, *inputs: kw.ops.sparse_attention_fp8(*inputs, SCALE),
        lambda result, q, kv, i: check(result, q[..., :512], q[..., 512:], *reference.unpack_fp8_cache(kv), i, 3e-2),
        {"floor": each(lambda q, kv, i, **s: floors.gather((kv,), i, **s), floors.SETTINGS)},
    )


CASES = {
    "attention/contest": contest,
    **{f"attention/h16-t{t}": partial(decode, 16, t) for t in (1, 8, 32, 64, 256)},
    **{f"attention/h{h}-t{t}": partial(decode, h, t) for h in (8, 64, 128) for t in (8, 64)},
    **{f"prefill/h{h}": partial(prefill, h) for h in (16, 64, 128)},
    **{f"fp8/h{h}-t{t}": partial(fp8, h, t) for h, t in ((16, 1), (16, 8), (16, 64), (64, 64), (128, 256))},
    # Token counts that divide the multiprocessors badly, and the other powers of two beside them.
    **{f"uneven/h16-t{t}": partial(decode, 16, t) for t in (2, 3, 4, 16, 17, 33, 67, 128, 133)},
}
