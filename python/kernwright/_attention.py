"""Sparse attention and its FP8 cache, as PyTorch operators."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, int64

from ._arguments import as_float32, as_int32, with_rank
from ._operator import Kernels, as_bytes, operator

_OPTIONS = "Tensor? lengths=None, Tensor? sink=None, bool natural_log=False, bool full=False"


def _attend(
    kernel: Callable[..., Any],
    required: tuple[Any, ...],
    lengths: Tensor | None,
    sink: Tensor | None,
    natural_log: bool,
    full: bool,
) -> Any:
    if lengths is None and sink is None and not natural_log and not full:
        return kernel(*required)
    lengths, sink = as_int32(lengths, 1), as_float32(sink, 1)
    return kernel(*required, lengths=lengths, sink=sink, log_base="e" if natural_log else "2", full=full)


def _paged(cache: Tensor) -> Tensor:
    """A view of a cache as pages of tokens. It may be flat, or have an axis for its one head."""
    rank = cache.ndim
    return cache.unsqueeze(1) if rank == 2 else cache.squeeze(2) if rank == 4 else cache


@operator(
    "(Tensor q_nope, Tensor? q_pe, Tensor ckv, Tensor? kpe, Tensor indices, float sm_scale, "
    f"{_OPTIONS}) -> (Tensor, Tensor)"
)
def sparse_attention(
    kernels: Kernels,
    q_nope: Tensor,
    q_pe: Tensor | None,
    ckv: Tensor,
    kpe: Tensor | None,
    indices: Tensor,
    sm_scale: float,
    lengths: Tensor | None = None,
    sink: Tensor | None = None,
    natural_log: bool = False,
    full: bool = False,
) -> Any:
    """Each token attends to the cache slots that its row of `indices` names. Returns (out, log-sum-exp)."""
    if ckv.ndim != 3:
        ckv, kpe = _paged(ckv), None if kpe is None else _paged(kpe)
    required = (q_nope, q_pe, ckv, kpe, as_int32(indices, 2), sm_scale)
    return _attend(kernels("sparse_attention"), required, lengths, sink, natural_log, full)


@operator(f"(Tensor q, Tensor cache, Tensor indices, float sm_scale, {_OPTIONS}) -> (Tensor, Tensor)")
def sparse_attention_fp8(
    kernels: Kernels,
    q: Tensor,
    cache: Tensor,
    indices: Tensor,
    sm_scale: float,
    lengths: Tensor | None = None,
    sink: Tensor | None = None,
    natural_log: bool = False,
    full: bool = False,
) -> Any:
    """`sparse_attention` with 576-wide queries, over a cache of 656-byte FP8 tokens."""
    required = (q, as_bytes(_paged(cache)), as_int32(indices, 2), sm_scale)
    return _attend(kernels("sparse_attention_fp8"), required, lengths, sink, natural_log, full)


@operator("(Tensor ckv, Tensor kpe, Tensor(a!) cache, Tensor slots) -> ()", mutates=("cache",))
def store_fp8_cache(kernels: Kernels, ckv: Tensor, kpe: Tensor, cache: Tensor, slots: Tensor) -> None:
    """Quantizes each token into its slot of an FP8 cache. A slot outside the cache, such as -1, is skipped."""
    if ckv.ndim != 2 or kpe.ndim != 2:
        ckv, kpe = with_rank(ckv, 2), with_rank(kpe, 2)
    if slots.dtype is not int64:
        slots = as_int32(slots, 1)
    elif slots.ndim != 1 or not slots.is_contiguous():
        slots = with_rank(slots, 1).contiguous()
    kernels("store_fp8_cache")(ckv, kpe, as_bytes(_paged(cache)), slots)
