"""Plain PyTorch in place of the kernels, so that the code around them runs with no GPU.

The operators' own code still runs, and each call must have the types, shapes and strides that its script declares.
"""

import kernwright
import pytest
import torch
from benchmark import reference, reference_bitnet
from kernwright._operator import fake_call
from kernwright._packing import unpack

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="needs a GPU")


def sparse_attention(q_nope, q_pe, ckv, kpe, indices, sm_scale):
    out, lse = reference.sparse_attention(q_nope, q_pe, ckv, kpe, indices, sm_scale)
    return out.to(q_nope.dtype), lse.float()


def sparse_attention_fp8(q, cache, indices, sm_scale):
    return sparse_attention(q[..., :512], q[..., 512:], *reference.unpack_fp8_cache(cache), indices, sm_scale)


def store_fp8_cache(ckv, kpe, cache, slots, power_of_two):
    assert not power_of_two
    cache.flatten(0, 1)[slots[slots >= 0]] = reference.pack_fp8_cache(ckv, kpe)[slots >= 0]


def store_indexer_keys(keys, cache, slots, page_size, power_of_two):
    codes, scales = reference.quantize_vectors(keys[slots >= 0], power_of_two)
    at = slots[slots >= 0] // page_size, slots[slots >= 0] % page_size
    cache[:, : 128 * page_size].unflatten(1, (page_size, 128))[at] = codes.view(torch.uint8)
    cache[:, 128 * page_size :].view(torch.float32)[at] = scales


def quantize_indexer_queries(q, scale, weights, power_of_two):
    codes, scales = reference.quantize_vectors(q, power_of_two)
    return codes, weights.float() * scales * scale


def indexer(q, cache, weights, lengths, table, k, requests=None, page_size=64, positions=False):
    assert page_size == 64 and not positions
    chosen = torch.full((len(q), k), -1, dtype=torch.int32, device=q.device)
    for row, pages in enumerate(table if requests is None else table[requests]):
        scores, slots = reference.indexer_scores(q[row], cache, weights[row], int(lengths[row]), pages)
        best = slots[scores.sort(descending=True, stable=True).indices[:k]]
        chosen[row, : len(best)] = best
    return chosen


def hf_rope(x, cos, sin, interleaved):
    out, cos, sin = x.to(torch.float64, copy=True), cos.double()[:, None], sin.double()[:, None]
    parts = (slice(0, 64, 2), slice(1, 64, 2)) if interleaved else (slice(0, 32), slice(32, 64))
    first, second = (out[..., part].clone() for part in parts)
    out[..., parts[0]], out[..., parts[1]] = first * cos - second * sin, second * cos + first * sin
    return out.to(x.dtype)


def ternary_linear(x, packed, scale, bias, outputs, y_type):
    y = reference_bitnet.ternary_linear(x, unpack(packed, outputs), scale)
    return (y if bias is None else y + bias).to(kernwright._frameworks.torch_dtype(y_type))


def bit_linear_forward(x, w, bias, y_type):
    codes, scale = reference_bitnet.quantize_weights(w)
    packed = kernwright._packing.pack(codes)
    return ternary_linear(x, packed, scale, bias, len(w), y_type), packed, scale


def bit_linear_operands(x, packed, mean, xq, wq, tokens, outputs):
    if x is not None:
        codes, scales = reference_bitnet.quantize_activations(x)
        xq.copy_(codes * scales[:, None])
    if packed is not None:
        wq.copy_(unpack(packed, outputs) * mean.clamp(min=reference_bitnet.EPS))


indexer_paged, quantize_weights = indexer, reference_bitnet.quantize_weights


def check_layout(argument, tensor):
    """Stricter than some scripts: wherever there are strides to give, they must be multiples of 16 bytes."""
    strided = range(argument.stride_count)
    assert tensor[tuple(slice(1) for _ in strided)].is_contiguous(), argument.name
    if tensor.dtype != torch.int32:
        steps = [tensor.storage_offset(), *(tensor.stride(axis) for axis in strided)]
        assert all(step * tensor.itemsize % 16 == 0 for step in steps), argument.name


def call(kernel, *args, **kwargs):
    fake_call(kernel, *args, **kwargs)
    for name, value in (*zip(kernel._signature.positional, args), *kwargs.items()):
        if isinstance(value, torch.Tensor):
            check_layout(kernel._signature.arguments[name], value)
    with torch.autocast("cpu", enabled=False):
        return globals()[kernel._signature.name](*args, **kwargs)


@pytest.fixture(autouse=True)
def kernels(monkeypatch):
    """The real ones where there is a GPU."""
    torch.manual_seed(0)
    if DEVICE == "cpu":
        monkeypatch.setattr(kernwright.Kernel, "__call__", call)
        monkeypatch.setattr("kernwright._bit_linear._check", lambda *_: None)  # it wants a GPU
