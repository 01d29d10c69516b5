"""The package on PyTorch tensors. test_python.py runs this file in a process of its own, on a GPU."""

import math

import kernwright
import pytest
import torch
from benchmark import reference
from benchmark.case import expect_close
from harness import RMS_NORM
from torch_support import needs_memory, same_on_two_streams

SCALE = 0.1352337788608801
attention = kernwright.ops.sparse_attention


def randn(*shape, dtype=torch.bfloat16):
    return torch.randn(*shape, device="cuda", dtype=dtype)


def joined(tokens=5, heads=16, topk=256, pages=32, dtype=torch.bfloat16):
    indices = torch.randint(-8, pages * 64 + 8, (tokens, topk), device="cuda", dtype=torch.int32)
    return randn(tokens, heads, 576, dtype=dtype), randn(pages, 64, 576, dtype=dtype), indices


def split(q, cache, indices):
    return q[..., :512], q[..., 512:], cache[..., :512], cache[..., 512:], indices


def check(result, arguments):
    out, lse = reference.sparse_attention(*arguments, SCALE)
    expect_close("out", result[0], out, 6e-3)
    torch.testing.assert_close(result[1].double(), lse, rtol=0, atol=1e-3)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_views_of_joined_tensors_are_not_copied():
    arguments = split(*joined(pages=512))
    attention(*arguments, SCALE)
    before = torch.cuda.memory_stats()["allocation.all.allocated"]
    result = attention(*arguments, SCALE)
    assert torch.cuda.memory_stats()["allocation.all.allocated"] - before <= 3  # two outputs and the workspace
    check(result, arguments)


def test_opcheck():
    arguments = split(*joined())
    lengths, sink = torch.full((5,), 99, device="cuda", dtype=torch.int32), randn(16, dtype=torch.float32)
    for extra in ({}, {"lengths": lengths, "sink": sink, "natural_log": True}):
        assert set(torch.library.opcheck(attention, (*arguments, SCALE), extra).values()) == {"SUCCESS"}


def test_compile_has_no_graph_break():
    def layer(q, cache, indices):
        out, lse = kernwright.ops.sparse_attention(*split(q * 2, cache, indices), SCALE)
        return out, lse + 1

    compiled = torch.compile(layer, fullgraph=True)
    for tokens in (5, 9, 33):
        q, cache, indices = joined(tokens)
        out, lse = compiled(q, cache, indices)
        check((out, lse - 1), split(q * 2, cache, indices))


def test_one_graph_serves_any_lengths_even_when_captured_on_a_miss():
    q, cache, indices = joined(heads=6, topk=2048)
    arguments, graph = split(q, cache, indices), torch.cuda.CUDAGraph()
    with kernwright.tuning(), torch.cuda.graph(graph):
        result = attention(*arguments, SCALE)
    assert kernwright.load("sparse_attention").resolve(*arguments, SCALE).origin == "compiled"
    for length in (2048, 700, 3, 0):
        indices[:, length:] = -1
        for _ in range(3):
            graph.replay()
        check(result, arguments)


def test_two_streams_share_nothing():
    jobs = [split(*joined(topk=2048)) for _ in range(2)]
    assert same_on_two_streams(lambda *arguments: attention(*arguments, SCALE)[0], jobs)


def test_it_runs_on_the_current_stream():
    q, cache, indices = joined()
    attention(*split(q, cache, indices), SCALE)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        q.neg_()
        check(attention(*split(q, cache, indices), SCALE), split(q, cache, indices))


def test_zero_tokens():
    out, lse = attention(*split(*joined(tokens=0)), SCALE)
    assert out.shape == (0, 16, 512) and lse.shape == (0, 16)


def test_slots_past_2_to_the_31_elements():
    needs_memory(8)
    cache = torch.empty(70000, 64, 576, device="cuda", dtype=torch.bfloat16)
    q, cache[-32:], indices = joined()
    indices.clamp_(0, 32 * 64 - 1)
    check(attention(*split(q, cache, indices + (70000 - 32) * 64), SCALE), split(q, cache[-32:], indices))


def test_more_than_65535_tokens_and_2_to_the_31_outputs():
    needs_memory(16)
    q, cache, indices = joined(tokens=70000, heads=64, topk=32)
    out, lse = attention(*split(q, cache, indices), SCALE)
    rows = [0, 65535, 65536, 69999]
    check((out[rows], lse[rows]), split(q[rows], cache, indices[rows]))


def test_options():
    q, cache, indices = joined(dtype=torch.float16)
    q_nope, _, ckv, _, _ = split(q, cache, indices)
    lengths, sink = torch.tensor([0, 1, 100, 256, 999], device="cuda").int(), 3 * randn(16, dtype=torch.float32)
    out, lse = attention(q_nope, None, ckv.flatten(0, 1), None, indices, SCALE, lengths, sink, natural_log=True)

    cut = torch.where(torch.arange(256, device="cuda") < lengths[:, None], indices, -1)
    plain, plain_lse = reference.sparse_attention(q_nope, q[..., :0], ckv, cache[..., :0], cut, SCALE)
    total = torch.logaddexp(plain_lse * math.log(2), sink.double())
    torch.testing.assert_close(
        out.double(), plain * (plain_lse * math.log(2) - total).exp()[..., None], rtol=5e-3, atol=3e-3
    )
    torch.testing.assert_close(lse.double(), total, rtol=0, atol=1e-3)


@pytest.mark.parametrize("heads", [6, 64])
def test_float16_keeps_the_weights_beside_a_large_sink(heads):
    q, cache, indices = joined(heads=heads, topk=512, dtype=torch.float16)
    arguments, sink = split(0.1 * q, 30 * cache.sign(), indices), torch.full((heads,), 14.0, device="cuda")
    out, lse = reference.sparse_attention(*arguments, SCALE / 30)
    kept = (lse * math.log(2) - 14).sigmoid()
    expect_close("out", attention(*arguments, SCALE / 30, sink=sink)[0], out * kept[..., None], 6e-3)


@pytest.mark.parametrize(
    ("position", "change", "words"),
    [
        (0, lambda t: t.float(), '"q_nope" is f32; it must be bf16 or f16'),
        (1, lambda t: t.half(), '"q_pe" has dtype=f16, but "q_nope" has bf16'),
        (2, lambda t: t.cpu(), '"ckv" is not on a GPU'),
        (2, lambda t: t[..., :256], r'"ckv" has the shape \(32, 64, 256\)'),
        (3, lambda t: randn(32, 64, 68)[..., :64], '"kpe" has stride 68 on axis 1'),
        (3, lambda t: randn(32, 64, 72)[..., 4:68], '"kpe" is not 16-byte aligned'),
        (3, lambda t: None, '"kpe" has rope=0, but "q_pe" has 64'),
        (4, lambda t: t.float(), '"indices" is f32; it must be i32'),
        (4, lambda t: t.view(5, 2, -1), '"indices" has 3 axes'),
    ],
)
def test_a_wrong_argument_is_named(position, change, words):
    arguments = list(split(*joined()))
    arguments[position] = change(arguments[position])
    with pytest.raises((TypeError, ValueError), match=words):
        attention(*arguments, SCALE)


def test_a_gradient_is_refused_not_dropped():
    q, cache, indices = joined()
    out, _ = attention(*split(q.requires_grad_(), cache, indices), SCALE)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        out.sum().backward()


def test_each_framework_gets_its_own_arrays_back():
    cupy = pytest.importorskip("cupy")
    kernel, x = kernwright.load(RMS_NORM), randn(4, 64, dtype=torch.float32)
    from_torch, from_cupy = kernel(x, x[0]), kernel(cupy.from_dlpack(x), cupy.from_dlpack(x[0]))
    assert isinstance(from_cupy, cupy.ndarray) and torch.equal(torch.from_dlpack(from_cupy), from_torch)


def test_fake_tensors_are_checked_too():
    q, cache, indices = (tensor.to("meta") for tensor in joined())
    with pytest.raises(ValueError, match="rope=32 is not allowed"):
        attention(*split(q[..., :544], cache[..., :544], indices), SCALE)


def test_a_users_script():
    x, gain = randn(33, 1000, dtype=torch.float32), randn(1000, dtype=torch.float32)
    with kernwright.tuning():
        y = kernwright.load(RMS_NORM)(x, gain)
    torch.testing.assert_close(y, torch.nn.functional.rms_norm(x, (1000,), gain, 1e-6))
    version = y._version
    kernwright.load(RMS_NORM)(x, gain, y=y)
    assert y._version > version


def test_tuning_bounds_the_cache_and_records_a_winner():
    arguments = split(*joined(tokens=2, heads=8, pages=20000))
    with kernwright.tuning():
        check(attention(*arguments, SCALE), arguments)
    assert kernwright.load("sparse_attention").resolve(*arguments, SCALE).origin == "winner"
