"""kernwright.tuning() on a GPU whose memory is nearly all taken. Nothing else may use the GPU meanwhile."""

import warnings
from contextlib import contextmanager

import kernwright
import pytest
import torch

MIB = 1 << 20


@contextmanager
def all_but(free_bytes, is_only_cached=False):
    torch.cuda.empty_cache()
    held = [torch.empty(torch.cuda.mem_get_info()[0] - free_bytes, dtype=torch.uint8, device="cuda")]
    try:
        if is_only_cached:
            held.clear()
        yield
    finally:
        held.clear()
        torch.cuda.empty_cache()


def attention_call(tokens):
    """Over a cache of 2.7 GiB."""
    q = torch.randn(tokens, 16, 576, device="cuda", dtype=torch.bfloat16)
    cache = torch.randn(40000, 64, 576, device="cuda", dtype=torch.bfloat16)
    indices = torch.randint(40000 * 64, (tokens, 2048), device="cuda", dtype=torch.int32)
    arguments = q[..., :512], q[..., 512:], cache[..., :512], cache[..., 512:], indices, 0.1
    return kernwright.load("sparse_attention"), arguments


def store_call(tokens):
    """Into a cache of 7.8 GiB."""
    new = torch.randn(tokens, 576, device="cuda", dtype=torch.bfloat16)
    cache = torch.empty(200000, 64, 656, device="cuda", dtype=torch.uint8)
    slots = torch.arange(tokens, device="cuda", dtype=torch.int32)
    return kernwright.load("store_fp8_cache"), (new[:, :512], new[:, 512:], cache, slots)


def expect_winner(kernel, arguments, capfd):
    with warnings.catch_warnings(), kernwright.tuning():
        warnings.simplefilter("error")
        kernel(*arguments)
    resolution, told = kernel.resolve(*arguments), capfd.readouterr().err
    print(told)
    assert resolution.origin == "winner" and "left out" not in told
    assert "other process" not in told


@pytest.mark.parametrize("call", [attention_call, store_call])
def test_a_gibibyte_is_enough(call, capfd):
    kernel, arguments = call(4)
    with all_but(1024 * MIB):
        expect_winner(kernel, arguments, capfd)


def test_memory_in_pytorchs_cache_is_released(capfd):
    kernel, arguments = store_call(200)
    with all_but(100 * MIB, is_only_cached=True):
        expect_winner(kernel, arguments, capfd)


def test_with_no_room_the_fallback_runs():
    kernel, arguments = attention_call(2)
    before, _ = kernel(*arguments)
    with all_but(100 * MIB), pytest.warns(RuntimeWarning, match="untuned"), kernwright.tuning():
        during, _ = kernel(*arguments)
    assert torch.equal(before, during)
