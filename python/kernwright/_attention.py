"""Sparse attention and its FP8 cache, as PyTorch operators."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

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
    return kernel(*required, lengths=lengths, sink=sink, log_base="e" if natural_log else "2", full=full)


def _paged(cache: Tensor) -> Tensor:
    """A view of an FP8 cache as pages of tokens of bytes. It may be flat, or have an axis for its one head."""
    if cache.dim() != 3:
        cache = cache.unsqueeze(1) if cache.dim() == 2 else cache.squeeze(2) if cache.dim() == 4 else cache
    return as_bytes(cache)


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
    if ckv.dim() == 2:  # a flat cache has pages of one slot
        ckv, kpe = ckv.unsqueeze(1), None if kpe is None else kpe.unsqueeze(1)
    required = (q_nope, q_pe, ckv, kpe, indices, sm_scale)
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
    required = (q, _paged(cache), indices, sm_scale)
    return _attend(kernels("sparse_attention_fp8"), required, lengths, sink, natural_log, full)


@operator("(Tensor ckv, Tensor kpe, Tensor(a!) cache, Tensor slots) -> ()", mutates=("cache",))
def store_fp8_cache(kernels: Kernels, ckv: Tensor, kpe: Tensor, cache: Tensor, slots: Tensor) -> None:
    """Quantizes each token into its slot of an FP8 cache. A slot outside the cache, such as -1, is skipped."""
    kernels("store_fp8_cache")(ckv, kpe, _paged(cache), slots)
