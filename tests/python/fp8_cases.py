"""The FP8 cache, and the page for FlashMLA's users. test_python.py runs this file in a process of its own, on a GPU."""

import math
import re

import kernwright
import pytest
import torch
from benchmark import reference
from benchmark.case import expect_close
from harness import ROOT
from torch_support import load_variant, needs_memory, same_on_two_streams

SCALE, SLOTS = 0.1352337788608801, 2048
attention, store = kernwright.ops.sparse_attention_fp8, kernwright.ops.store_fp8_cache


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def randn(*shape):
    return torch.randn(*shape, device="cuda", dtype=torch.bfloat16)


def plain(tokens=5, heads=16, topk=256):
    indices = torch.randint(-8, SLOTS + 8, (tokens, topk), device="cuda", dtype=torch.int32)
    return randn(tokens, heads, 576), reference.pack_fp8_cache(randn(32, 64, 512), randn(32, 64, 64)), indices


def hard(heads, topk):
    """Rows name only odd slots; every byte of the even ones is 0xFF, which is NaN in each part of a token."""
    q, cache, indices = plain(10, heads, topk)
    cache[:, ::2], indices = 0xFF, indices.clamp(0, SLOTS - 1) | 1
    position = torch.arange(topk, device="cuda")
    masked = [position < 64, position < topk // 2, position % 32 < 16, position % 3 == 0, position >= 0]
    for row, mask in enumerate([*masked, position < topk - 1, position > 0], 1):
        indices[row, mask] = [-1, SLOTS, -(2**31), 2**31 - 1][row % 4]
    indices[8] = indices[8] % 6 | 1
    q[9] *= 1024
    return q, cache, indices


def check(result, q, cache, indices):
    ckv, kpe = reference.unpack_fp8_cache(cache)
    out, lse = reference.sparse_attention(q[..., :512], q[..., 512:], ckv.bfloat16(), kpe, indices, SCALE)
    expect_close("out", result[0], out, 6e-3)
    torch.testing.assert_close(result[1].double(), lse, rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize(
    ("heads", "topk", "variant"),
    [
        (16, 2048, "splits = 16"),
        (8, 333, "splits = 1, mask = 'zero_fill', tile = 16, stages = 3, swizzle = 'padded'"),
        (20, 1000, "splits = 4, merge = 'cluster', copy = 'bulk', warps = 8, mask = 'clamp'"),
        (128, 130, "splits = 3, mask = 'predicate', copy = 'bulk', stages = 1"),
        (64, 2048, "family = 'wgmma', splits = 1, stages = 3"),
        (8, 333, "family = 'wgmma', splits = 22, stages = 1, producers = 1, lead = 9"),
        (100, 1000, "family = 'wgmma', splits = 11, stages = 2, producers = 2, share = true"),
        (72, 500, "family = 'wgmma', splits = 2, merge = 'cluster'"),
        (128, 2048, "family = 'wgmma', splits = 8, stages = 3, deal = 'blocked'"),
        (16, 2048, "family = 'sliced', tile = 16, splits = 2, merge = 'cluster', occupants = 1"),
        (5, 333, "family = 'sliced', tile = 16, splits = 1, stages = 1, occupants = 1"),
        (20, 1000, "family = 'sliced', tile = 16, splits = 1, stages = 3, occupants = 3"),
        (8, 130, "family = 'sliced', tile = 16, splits = 2, merge = 'cluster', occupants = 2"),
        (13, 500, "family = 'sliced', tile = 16, splits = 7, deal = 'blocked', occupants = 2"),
    ],
)
def test_each_family_passes_the_hard_cases(heads, topk, variant):
    family = next((name for name in ("wgmma", "sliced") if name in variant), "mma")
    if family != "mma" and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs sm_90a")
    kernel, inputs = load_variant("sparse_attention_fp8", variant), hard(heads, topk)
    assert f"family={family}" in kernel.resolve(*inputs, SCALE).variant
    first = kernel(*inputs, SCALE)
    check(first, *inputs)
    assert all(map(torch.equal, first, kernel(*inputs, SCALE, out=torch.full_like(first[0], math.nan))))


@pytest.mark.parametrize("heads", [16, 64])
def test_nan_in_a_named_token_reaches_the_output(heads):
    q, cache, indices = plain(heads=heads)
    indices.clamp_(min=1)[2, 77], cache[0, 0, 300] = 0, 0x7F
    assert attention(q, cache, indices, SCALE)[0].isnan().flatten(1).any(1).tolist() == [r == 2 for r in range(5)]


def test_options_and_forms_of_the_cache():
    q, cache, indices = plain(heads=64)
    lengths = torch.tensor([0, 1, 100, 256, 999], device="cuda", dtype=torch.int32)
    cut = indices.where(torch.arange(256, device="cuda") < lengths[:, None], -1)
    for form in (cache.view(torch.float8_e4m3fn)[:, :, None], cache.flatten(0, 1)):
        out, lse = attention(q, form, indices, SCALE, lengths, natural_log=True)
        check((out, lse / math.log(2)), q, cache, cut)


def test_two_streams_share_nothing():
    jobs = [plain(heads=64, topk=2048) for _ in range(2)]
    assert same_on_two_streams(lambda *inputs: attention(*inputs, SCALE)[0], jobs)


def test_more_than_65535_tokens_and_a_cache_past_4_gib():
    needs_memory(18)
    q, small, indices = plain(70000, 64, 32)
    cache = torch.empty(110000, 64, 656, device="cuda", dtype=torch.uint8)
    far, slots = (110000 - 32) * 64, torch.arange(SLOTS, device="cuda")
    ckv, kpe = randn(SLOTS, 512), randn(SLOTS, 64)
    store(ckv, kpe, cache, slots + far)
    out, lse = attention(q, cache, indices.clamp_(0, SLOTS - 1) + far, SCALE)
    rows = [0, 65535, 65536, 69999]
    check((out[rows], lse[rows]), q[rows], reference.pack_fp8_cache(ckv, kpe).view_as(small), indices[rows])


@pytest.mark.parametrize("slot_type", [torch.int32, torch.int64])
def test_storing_gives_the_references_bytes_and_touches_nothing_else(slot_type):
    tokens = randn(1500, 576) * (8 * randn(1500, 1)).exp()
    tokens[0], tokens[1, :128] = 0, 1e-6
    slots = torch.randperm(SLOTS, device="cuda", dtype=slot_type)[:1500]
    slots[5::7], slots[6::7] = -1, SLOTS if slot_type == torch.int32 else 2**32
    cache = torch.randint(256, (32, 64, 656), device="cuda", dtype=torch.uint8)
    want, kept = cache.flatten(0, 1).clone(), (slots >= 0) & (slots < SLOTS)
    want[slots[kept]] = reference.pack_fp8_cache(tokens[:, :512], tokens[:, 512:])[kept]
    version = cache._version
    assert store(tokens[:, :512], tokens[:, 512:], cache, slots) is None
    assert torch.equal(cache.flatten(0, 1), want) and cache._version > version


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_storing_does_not_hide_a_value_that_is_not_finite(value):
    ckv, cache = randn(1, 512), torch.zeros(1, 656, device="cuda", dtype=torch.uint8)
    ckv[0, 200] = value
    store(ckv, randn(1, 64), cache, torch.zeros(1, device="cuda", dtype=torch.int32))
    assert reference.unpack_fp8_cache(cache)[0].view(4, 128).isfinite().all(1).tolist() == [True, False, True, True]


def test_a_compiled_step_stores_and_then_attends():
    def step(q, new, cache, slots, indices):
        kernwright.ops.store_fp8_cache(new[:, :512], new[:, 512:], cache, slots)
        return kernwright.ops.sparse_attention_fp8(q, cache, indices, SCALE)

    (q, cache, indices), new = plain(), randn(5, 576)
    indices[:, 0] = slots = torch.arange(5, device="cuda", dtype=torch.int32)
    result = torch.compile(step, fullgraph=True)(q, new, cache, slots, indices)
    assert torch.equal(cache[0, :5], reference.pack_fp8_cache(new[:, :512], new[:, 512:]))
    check(result, q, cache, indices)


def test_zero_tokens():
    q, cache, indices = plain(0, 64)
    assert attention(q, cache, indices, SCALE)[0].shape == (0, 64, 512)
    assert store(randn(0, 512), randn(0, 64), cache, indices[:, 0]) is None


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda q, c, i: attention(q.half(), c, i, SCALE), '"q" is f16; it must be bf16'),
        (lambda q, c, i: attention(q[..., :512], c, i, SCALE), r'"q" has the shape \(5, 16, 512\)'),
        (lambda q, c, i: attention(q, c[..., :576], i, SCALE), r'"cache" has the shape \(32, 64, 576\)'),
        (lambda q, c, i: attention(q, c.view(32, 32, 2, 656), i, SCALE), '"cache" has 4 axes'),
        (lambda q, c, i: store(q[:, 0, :512], q[:, 0, 512:], c, i[:, 0].float()), '"slots" is f32'),
        (lambda q, c, i: store(q[:, 0, :512], q[:4, 0, 512:], c, i[0, :5]), '"kpe" has tokens=4'),
    ],
)
def test_a_wrong_argument_is_named(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call(*plain())


def test_the_calls_for_flashmlas_users():
    page = {}
    for code in re.findall(r"<!-- file: \S+ -->\n```python\n(.*?)```", (ROOT / "docs/flashmla.md").read_text(), re.S):
        exec(code, page)
    q, cache, indices = plain(6, 64)
    out, lse = page["decode"](q.view(3, 2, 64, 576), cache[:, :, None], indices.view(3, 2, -1), SCALE)
    assert out.shape == (3, 2, 64, 512) and lse.shape == (3, 64, 2)
    check((out.flatten(0, 1), lse.mT.flatten(0, 1) / math.log(2)), q, cache, indices)
    kv = torch.cat([part.bfloat16() for part in reference.unpack_fp8_cache(cache)], -1).view(SLOTS, 1, 576)
    out, lse = page["prefill"](q, kv, indices[:, None], SCALE)
    check((out, lse / math.log(2)), q, cache, indices)
