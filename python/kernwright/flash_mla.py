"""FlashMLA's calls for sparse attention, with its arguments, results and conventions."""

from typing import Any

import torch
from torch import Tensor

from ._general_attention import LATENT, Keys, attend, need_rank, second_keys, split_rope
from ._operator import Kernels, operator

__all__ = ["FlashMLASchedMeta", "flash_mla_sparse_fwd", "flash_mla_with_kvcache", "get_mla_metadata"]


class FlashMLASchedMeta:
    """FlashMLA keeps a schedule in this. Our kernels need none, so one object serves any calls."""


def get_mla_metadata(*args: Any, **kwargs: Any) -> tuple[FlashMLASchedMeta, None]:
    """Takes, and ignores, the arguments that FlashMLA once needed."""
    return FlashMLASchedMeta(), None


def _without_head(name: str, cache: Tensor) -> Tensor:
    need_rank(name, cache, 4)
    if cache.shape[2] != 1:
        raise ValueError(f'"{name}" has {cache.shape[2]} heads of keys; sparse attention takes 1')
    return cache.squeeze(2)


def _keys(cache: Tensor, indices: Tensor, lengths: Tensor | None) -> Keys:
    latent, rope = split_rope(cache) if cache.element_size() > 1 else (cache, None)
    return Keys(latent, indices, lengths, rope)


def _need_value_width(name: str, width: int) -> None:
    if width != LATENT:
        raise ValueError(f'"{name}" is {width}; it must be {LATENT}')


@operator(
    "(Tensor q, Tensor cache, Tensor indices, float sm_scale, Tensor? lengths, Tensor? sink, Tensor? extra_cache, "
    "Tensor? extra_indices, Tensor? extra_lengths, bool batch_invariant) -> (Tensor, Tensor)",
    takes_out=True,
)
def _flash_mla_decode(
    kernels: Kernels,
    q: Tensor,
    cache: Tensor,
    indices: Tensor,
    sm_scale: float,
    lengths: Tensor | None,
    sink: Tensor | None,
    extra_cache: Tensor | None,
    extra_indices: Tensor | None,
    extra_lengths: Tensor | None,
    batch_invariant: bool,
    out: Tensor | None = None,
) -> Any:
    need_rank("q", q, 4)
    need_rank("indices", indices, 3)
    first = _keys(_without_head("k_cache", cache), indices, lengths)
    if extra := second_keys(("extra_k_cache", "extra_indices_in_kvcache"), extra_cache, extra_indices, extra_lengths):
        need_rank("extra_indices_in_kvcache", extra.indices, 3)
        extra = extra._replace(cache=_without_head("extra_k_cache", extra.cache))
    options: dict[str, Any] = {"sm_scale": sm_scale, "flash_mla": True, "batch_invariant": batch_invariant}
    return attend(kernels, split_rope(q), first, extra, sink, out=out, **options)


@operator(
    "(Tensor q, Tensor kv, Tensor indices, float sm_scale, Tensor? lengths, Tensor? sink) -> (Tensor, Tensor, Tensor)",
    takes_out=True,
)
def _flash_mla_prefill(
    kernels: Kernels,
    q: Tensor,
    kv: Tensor,
    indices: Tensor,
    sm_scale: float,
    lengths: Tensor | None,
    sink: Tensor | None,
    out: Tensor | None = None,
) -> Any:
    for name, tensor in {"q": q, "kv": kv, "indices": indices, "out": q if out is None else out}.items():
        need_rank(name, tensor, 3)
    if kv.element_size() == 1:
        raise TypeError(f'"kv" is {kv.dtype}; for a quantized cache, call flash_mla_with_kvcache')
    keys = _keys(_without_head("kv", kv.unsqueeze(1)), indices, lengths)
    largest = q.new_empty((q.shape[0], 1, q.shape[1]), dtype=torch.float32)
    options = {"sm_scale": sm_scale, "flash_mla": True, "batch_invariant": False, "max_logits": largest}
    given = None if out is None else out.unsqueeze(1)
    values, lse, largest = attend(kernels, split_rope(q.unsqueeze(1)), keys, None, sink, out=given, **options)
    return values.squeeze(1), largest.squeeze(1), lse.squeeze(1)


def flash_mla_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    block_table: Tensor | None,
    cache_seqlens: Tensor | None,
    head_dim_v: int,
    tile_scheduler_metadata: FlashMLASchedMeta,
    num_splits: None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    is_fp8_kvcache: bool = False,
    indices: Tensor | None = None,
    attn_sink: Tensor | None = None,
    extra_k_cache: Tensor | None = None,
    extra_indices_in_kvcache: Tensor | None = None,
    topk_length: Tensor | None = None,
    extra_topk_length: Tensor | None = None,
    out: Tensor | None = None,
    enable_batch_invariant: bool = False,
) -> tuple[Tensor, Tensor]:
    """Decode. `q` is batch x steps x heads x 576 or 512. Returns (out, lse), with `lse` as batch x heads x steps."""
    if indices is None:
        raise NotImplementedError('kernwright.flash_mla has no dense attention; it needs "indices"')
    if causal:
        raise ValueError('"causal" must be False with "indices", which alone say what a token attends to')
    if is_fp8_kvcache != (k_cache.element_size() == 1):
        raise ValueError(f'"is_fp8_kvcache" is {is_fp8_kvcache}, but "k_cache" is {k_cache.dtype}')
    _need_value_width("head_dim_v", head_dim_v)
    scale = q.shape[-1] ** -0.5 if softmax_scale is None else softmax_scale
    extra = extra_k_cache, extra_indices_in_kvcache, extra_topk_length
    values, lse = _flash_mla_decode(
        q, k_cache, indices, scale, topk_length, attn_sink, *extra, enable_batch_invariant, out=out
    )
    return values, lse.mT


def flash_mla_sparse_fwd(
    q: Tensor,
    kv: Tensor,
    indices: Tensor,
    sm_scale: float,
    d_v: int = LATENT,
    attn_sink: Tensor | None = None,
    topk_length: Tensor | None = None,
    out: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Prefill. `q` is tokens x heads x 576 or 512, and `kv` slots x 1 x as many. Returns (out, max_logits, lse)."""
    _need_value_width("d_v", d_v)
    values, largest, lse = _flash_mla_prefill(q, kv, indices, sm_scale, topk_length, attn_sink, out=out)
    return values, largest, lse
