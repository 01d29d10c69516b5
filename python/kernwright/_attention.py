"""Sparse attention and its quantized caches, as PyTorch operators."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, int64

from ._arguments import as_float32, as_int32, with_rank
from ._general_attention import ROOMS, Keys, attend, need_rank, second_keys, split_rope
from ._operator import Kernels, as_bytes, choices, operator

_OPTIONS = (
    "Tensor? lengths=None, Tensor? sink=None, bool natural_log=False, bool full=False, bool batch_invariant=False"
)
_FP8_BYTES, _PAGE_SIZES, _MOST_WIDTH = 656, (64, 1, 16, 32, 128, 256), ROOMS[-1]

# `sparse_attention` and `sparse_attention_fp8` have the index width compiled in. They serve the widths that models use,
# and the first few others that a process asks for. After those the width evidently varies, and a few rooms serve it.
_compiled_widths, _MOST_COMPILED, _FEW_ROOMS = {512, 1024, 2048}, 9, (128, 512, 2048, 8192, _MOST_WIDTH)


def _is_compiled_in(indices: Tensor) -> bool:
    width = indices.shape[-1] if indices.ndim == 2 else None
    if type(width) is not int or width in _compiled_widths or width > _MOST_WIDTH:  # a symbol launches nothing
        return True
    if width > 0 and len(_compiled_widths) < _MOST_COMPILED:
        _compiled_widths.add(width)
    return width in _compiled_widths


def _paged(cache: Tensor) -> Tensor:
    """A view of a cache as pages of tokens. It may be flat, or have an axis for its one head."""
    rank = cache.ndim
    return cache.unsqueeze(1) if rank == 2 else cache.squeeze(2) if rank == 4 else cache


def _is_usual(cache: Tensor, out: Tensor | None) -> bool:
    """Whether the kernels with the page size compiled in take these, or else refuse them by name."""
    return (cache.ndim != 3 or cache.shape[1] in _PAGE_SIZES) and (out is None or out.is_contiguous())


def _attend_usually(
    kernel: Callable[..., Any],
    required: tuple[Any, ...],
    lengths: Tensor | None,
    sink: Tensor | None,
    natural_log: bool,
    full: bool,
    out: Tensor | None,
) -> Any:
    if lengths is None and sink is None and not natural_log and not full and out is None:
        return kernel(*required)
    lengths, sink = as_int32(lengths, 1), as_float32(sink, 1)
    return kernel(*required, lengths=lengths, sink=sink, log_base="e" if natural_log else "2", full=full, out=out)


def _one_step(name: str, tensor: Tensor | None, rank: int) -> Any:
    """Each token as a sequence of its own."""
    if tensor is None:
        return None
    need_rank(name, tensor, rank)
    return tensor.unsqueeze(1)


def _attend_generally(
    kernels: Kernels,
    queries: tuple[Tensor, Tensor | None],
    lists: tuple[Keys, Keys | None],
    natural_log: bool,
    out: Tensor | None,
    **options: Any,
) -> tuple[Tensor, Tensor]:
    first, extra = (
        keys and keys._replace(indices=_one_step(name, with_rank(keys.indices, 2), 2))
        for name, keys in zip(("indices", "extra_indices"), lists)
    )
    assert first is not None
    both = _one_step("q", queries[0], 3), _one_step("q_pe", queries[1], 3)
    log_base = "e" if natural_log else "2"
    values, lse = attend(kernels, both, first, extra, log_base=log_base, out=_one_step("out", out, 3), **options)
    return values.squeeze(1), lse.squeeze(1)


@operator(
    "(Tensor q_nope, Tensor? q_pe, Tensor ckv, Tensor? kpe, Tensor indices, float sm_scale, "
    f"{_OPTIONS}) -> (Tensor, Tensor)",
    takes_out=True,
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
    batch_invariant: bool = False,
    out: Tensor | None = None,
) -> Any:
    """Each token attends to the cache slots that its row of `indices` names. Returns (out, log-sum-exp).

    With `batch_invariant`, a token's result has the same bits in any batch. `out=` takes a tensor to write into.
    """
    if ckv.ndim != 3:
        ckv, kpe = _paged(ckv), None if kpe is None else _paged(kpe)
    indices = as_int32(indices, 2)
    is_usual = not batch_invariant and _is_usual(ckv, out)
    if (is_usual and _is_compiled_in(indices)) or ckv.element_size() == 1:
        required = (q_nope, q_pe, ckv, kpe, indices, sm_scale)
        return _attend_usually(kernels("sparse_attention"), required, lengths, sink, natural_log, full, out)
    options = {"sink": sink, "sm_scale": sm_scale, "batch_invariant": batch_invariant}
    lists, rooms = (Keys(ckv, indices, lengths, kpe), None), _FEW_ROOMS if is_usual else ROOMS
    return _attend_generally(kernels, (q_nope, q_pe), lists, natural_log, out, rooms=rooms, **options)


@operator(
    f"(Tensor q, Tensor cache, Tensor indices, float sm_scale, {_OPTIONS}, Tensor? q_pe=None, "
    "Tensor? extra_cache=None, Tensor? extra_indices=None, Tensor? extra_lengths=None) -> (Tensor, Tensor)",
    takes_out=True,
)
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
    batch_invariant: bool = False,
    q_pe: Tensor | None = None,
    extra_cache: Tensor | None = None,
    extra_indices: Tensor | None = None,
    extra_lengths: Tensor | None = None,
    out: Tensor | None = None,
) -> Any:
    """`sparse_attention` over a cache of 656-, 584-, 528- or 288-byte tokens, and perhaps a second in the same softmax.

    `q` is 576 wide for the first format, unless its last 64 values come as `q_pe`, and 512 wide for the others.
    """
    cache, indices = as_bytes(_paged(cache)), as_int32(indices, 2)
    extra = second_keys(("extra_cache", "extra_indices"), extra_cache, extra_indices, extra_lengths)
    is_usual = not (batch_invariant or extra) and q_pe is None and _is_fp8(cache) and _is_usual(cache, out)
    if (is_usual and (_is_compiled_in(indices) or _has_gaps(cache))) or cache.dtype is not torch.uint8:
        required = (q, cache, indices, sm_scale)
        return _attend_usually(kernels("sparse_attention_fp8"), required, lengths, sink, natural_log, full, out)
    options = {"sink": sink, "sm_scale": sm_scale, "batch_invariant": batch_invariant}
    lists = Keys(cache, indices, lengths), extra and extra._replace(cache=_paged(extra.cache))
    queries = split_rope(q) if q_pe is None and q.ndim else (q, q_pe)
    return _attend_generally(
        kernels, queries, lists, natural_log, out, rooms=_FEW_ROOMS if is_usual else ROOMS, **options
    )


def _is_fp8(cache: Tensor) -> bool:
    """Also true for a cache of no known format, which the kernels for 656-byte tokens then refuse by name."""
    if cache.ndim != 3 or cache.shape[2] == _FP8_BYTES:
        return True
    return cache.shape[2] not in choices("sparse_attention_packed", "slot_bytes")


def _has_gaps(cache: Tensor) -> bool:
    """Between the slots of a page, which only the kernels for 656-byte tokens alone allow."""
    return bool(cache.ndim != 3 or (cache.shape[1] > 1 and cache.stride(1) != _FP8_BYTES))


@operator(
    "(Tensor ckv, Tensor? kpe, Tensor(a!) cache, Tensor slots, bool power_of_two=False) -> ()", mutates=("cache",)
)
def store_fp8_cache(
    kernels: Kernels, ckv: Tensor, kpe: Tensor | None, cache: Tensor, slots: Tensor, power_of_two: bool = False
) -> None:
    """Quantizes each token into its slot of a cache, whose last axis names its format. A slot outside it is skipped.

    Only 656-byte tokens have a `kpe`, and only their scales need `power_of_two` to be rounded up to one.
    """
    if ckv.ndim != 2 or (kpe is not None and kpe.ndim != 2):
        ckv, kpe = with_rank(ckv, 2), None if kpe is None else with_rank(kpe, 2)
    if slots.dtype is not int64:
        slots = as_int32(slots, 1)
    elif slots.ndim != 1 or not slots.is_contiguous():
        slots = with_rank(slots, 1).contiguous()
    cache = as_bytes(_paged(cache))
    kernel = kernels("store_fp8_cache" if _is_fp8(cache) and _is_usual(cache, None) else "store_packed_cache")
    kernel(ckv, kpe, cache, slots, power_of_two=power_of_two and _is_fp8(cache))
