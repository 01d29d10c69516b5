"""The kernel calls that vllm_model_cases.py noted, on the stand-in driver, which runs nothing.

So the real kernels are compiled, and vLLM's types, strides and alignment meet the checks that precede a launch.
"""

import os
from pathlib import Path

import cupy
import kernwright
import pytest
import torch


@pytest.fixture(autouse=True)
def outputs_of_any_type(monkeypatch):
    monkeypatch.setattr(cupy, "empty", lambda shape, name: cupy.ndarray(torch.empty(shape, dtype=getattr(torch, name))))


def on_gpu(value):
    if not isinstance(value, tuple):
        return value
    dtype, extents, strides, offset = value
    room = offset + 1 + sum((extent - 1) * stride for extent, stride in zip(extents, strides))
    return cupy.ndarray(torch.empty(room, dtype=dtype).as_strided(extents, strides, offset))


def launch(name, args, kwargs):
    kernwright.load(name)(*map(on_gpu, args), **{key: on_gpu(value) for key, value in kwargs.items()})


def noted(cache_type):
    return torch.load(Path(os.environ["KERNEL_CALLS"], f"{cache_type}.pt"))


@pytest.mark.parametrize("cache_type", ["auto", "fp8", "fp8_ds_mla"])
def test_the_kernels_take_vllms_tensors(cache_type):
    calls, attention = noted(cache_type), "sparse_attention" if cache_type == "auto" else "sparse_attention_fp8"
    assert {name for name, _, _ in calls} == {attention, "indexer_paged"}
    assert {args[0][1][0] for name, args, _ in calls if name == attention} == {1, 78, 4}  # no short prompt's tokens
    for call in calls:
        launch(*call)


def test_a_misaligned_query_would_be_refused():
    name, (q, *others), kwargs = next(call for call in noted("auto") if call[0] == "sparse_attention")
    with pytest.raises((ValueError, kernwright.Error), match="q_nope"):
        launch(name, ((*q[:3], 1), *others), kwargs)
