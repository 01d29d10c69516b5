"""Sparse attention: decode on real row lengths and on full rows, prefill, and the FP8 cache."""

import os
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import floors
import peers
import reference
import torch
import triton_attention
from case import Workload, each, expect_close
from timing import sets_for

PAGES, TOPK, SCALE = 8462, 2048, 0.1352337788608801
SLOTS, PARTS = PAGES * 64, (512, 64)
BF16_BYTES, FP8_BYTES = 1152, 656


def randn(*shape):
    return torch.randn(*shape, device="cuda", dtype=torch.bfloat16)


@cache
def joined_cache():
    return randn(PAGES, 64, sum(PARTS))


@cache
def caches():
    """The same values, with each part in a tensor of its own."""
    return tuple(part.contiguous() for part in joined_cache().split(PARTS, -1))


@cache
def fp8_cache():
    """The cache, and the two parts of the values that it stands for, in bfloat16."""
    packed = torch.cat([reference.pack_fp8_cache(*some.split(PARTS, -1)) for some in joined_cache().split(1024)])
    parts = zip(*map(reference.unpack_fp8_cache, packed.split(1024)))
    return packed, [torch.cat([some.bfloat16() for some in part]) for part in parts]


def check_out(result, q_nope, q_pe, ckv, kpe, indices, bound):
    """Returns the rows that it checked, and their true log-sum-exp."""
    some = torch.randperm(len(indices), generator=torch.Generator().manual_seed(0))[:64].tolist()
    rows = sorted({0, *some, len(indices) - 1})
    out, lse = reference.sparse_attention(q_nope[rows], q_pe[rows], ckv, kpe, indices[rows], SCALE)
    expect_close("out", result[0].flatten(0, -3)[rows], out, bound)
    return rows, lse


def check(result, *inputs, bound=6e-3, lse_bound=1e-2):
    rows, lse = check_out(result, *inputs, bound=bound)
    assert torch.isclose(result[1][rows].double(), lse, rtol=0, atol=lse_bound).all(), "lse differs"


check_peer = partial(check_out, bound=5e-2)


def scattered(tokens, row_bytes, topk=TOPK):
    """Index sets of full rows, each slot used once."""
    count, slots = sets_for(tokens * topk * row_bytes), torch.randperm(SLOTS, **peers.I32)
    return slots[torch.arange(count * tokens * topk, device="cuda") % SLOTS].view(count, tokens, topk)


def bf16(heads, index_sets, baselines=("floor",), is_joined=False):
    """With `is_joined`, the two parts are views of one tensor, as engines keep them. The peers always get that."""
    joined = [(randn(len(indices), heads, sum(PARTS)), joined_cache(), indices) for indices in index_sets]
    if is_joined:
        sets = [(*q.split(PARTS, -1), *kv.split(PARTS, -1), indices) for q, kv, indices in joined]
    else:
        sets = [(*(part.contiguous() for part in q.split(PARTS, -1)), *caches(), indices) for q, _, indices in joined]

    settings = [s for s in triton_attention.SETTINGS if s["splits"] * len(index_sets[0]) <= 4096]
    read = (joined_cache(),) if is_joined else caches()
    known = {
        "triton": each(partial(triton_attention.sparse_attention, sm_scale=SCALE), settings),
        "torch": [partial(reference.batched_attention, sm_scale=SCALE)],
        "floor": each(lambda *inputs, **s: floors.gather(read, inputs[-1], **s), floors.SETTINGS),
    }
    theirs = peers.attention(joined, SCALE)
    return Workload(
        sets,
        lambda kw, *inputs: kw.ops.sparse_attention(*inputs, SCALE),
        check,
        theirs | {name: known[name] for name in baselines},
        dict.fromkeys(theirs, check_peer),
    )


def fp8(heads, index_sets, baselines=("floor",), **bounds):
    packed, values = fp8_cache()
    sets = [(randn(len(indices), heads, sum(PARTS)), indices) for indices in index_sets]

    def on_values(function):
        return lambda result, q, indices: function(result, *q.split(PARTS, -1), *values, indices)

    known = {"floor": each(lambda q, indices, **s: floors.gather((packed,), indices, **s), floors.SETTINGS)}
    theirs = peers.quantized_attention(sets, packed[:, :, None], SCALE)
    return Workload(
        sets,
        lambda kw, q, indices: kw.ops.sparse_attention_fp8(q, packed, indices, SCALE),
        on_values(partial(check, **bounds)),
        theirs | {name: known[name] for name in baselines},
        dict.fromkeys(theirs, on_values(check_peer)),
    )


def contest():
    """Real valid counts; each row is a run of consecutive slots and then -1, as the captured rows mostly are."""
    position = torch.arange(TOPK, **peers.I32)
    named = os.environ.get("KERNWRIGHT_CONTEST_COUNTS")
    for line in Path(named).read_text().splitlines() if named else ():
        counts = torch.tensor([int(n) for n in line.split()], device="cuda")[:, None]
        starts = torch.randint(1, PAGES - 32, (64, len(counts), 1), **peers.I32) * 64
        yield bf16(16, torch.where(position < counts, starts + position, -1), ("triton", "torch", "floor"))


def decode(heads, tokens):
    yield bf16(heads, scattered(tokens, BF16_BYTES), ("triton", "torch", "floor"))


def decode_fp8(heads, tokens):
    """These bounds also admit a kernel that does not round the cache's values to bfloat16."""
    yield fp8(heads, scattered(tokens, FP8_BYTES), bound=3e-2, lse_bound=5e-2)


def prefill(heads):
    picks = [torch.rand(4096, 8192, device="cuda").argsort()[:, :TOPK].int() + n * 8192 for n in range(2)]
    yield bf16(heads, picks, ("triton",))


def uneven(heads, tokens):
    yield replace(bf16(heads, scattered(tokens, BF16_BYTES)), tokens=tokens)


# Token counts that divide 132 multiprocessors badly, and powers of two beside them.
FEW, MANY = (2, 3, 4, 16, 17, 33), (64, 67, 100, 128, 133, 200, 256, 265, 400, 512)
CASES = {
    "attention/contest": contest,
    **{f"attention/h16-t{t}": partial(decode, 16, t) for t in (1, 8, 32, 64, 256)},
    **{f"attention/h{h}-t{t}": partial(decode, h, t) for h in (8, 64, 128) for t in (8, 64)},
    **{f"prefill/h{h}": partial(prefill, h) for h in (16, 64, 128)},
    **{f"fp8/h{h}-t{t}": partial(decode_fp8, h, t) for h, t in ((16, 1), (16, 8), (16, 64), (64, 64), (128, 256))},
    **{f"uneven/h16-t{t}": partial(uneven, 16, t) for t in FEW + MANY},
    **{f"uneven/h128-t{t}": partial(uneven, 128, t) for t in MANY},
}
