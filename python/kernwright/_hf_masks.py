"""Reads the padding from transformers' attention masks, and refuses a mask that says anything more.

The checks read the GPU's memory, so they are left out while a graph is captured or compiled.
"""

from typing import Any

import torch
from torch import Tensor

from ._hf_change import not_covered
from ._hf_pages import Ledger, Pages, Placement

_MASKED_BELOW = -1e3  # in a mask that is added to the logits


def can_check(tensor: Tensor) -> bool:
    if torch.compiler.is_compiling() or tensor.is_meta:
        return False
    return not (tensor.is_cuda and torch.cuda.is_current_stream_capturing())


def refuse_packing(position_ids: Tensor) -> None:
    """With no mask and no cache, transformers starts a new sequence wherever the positions jump."""
    if can_check(position_ids) and (position_ids.diff() != 1).any():
        raise not_covered("position_ids that pack several sequences into a row", "pad them, with an attention_mask")


def _check_shape(mask: Any, batch: int, count: int) -> None:
    if not isinstance(mask, Tensor):
        raise not_covered(f"an attention_mask of the type {type(mask).__name__}", "pass a tensor")
    if mask.ndim not in (2, 4) or mask.shape[0] not in (1, batch) or mask.shape[1:-1] not in ((), (1, count)):
        raise ValueError(
            f'"attention_mask" has the shape {tuple(mask.shape)}; it needs {batch} x columns, '
            f"or {batch} x 1 x {count} x columns"
        )


def _check_room(ledger: Ledger, mask: Tensor | None, total: int) -> None:
    if ledger.most is not None and total > ledger.most:
        raise ValueError(f"the cache would hold {total} tokens, but its max_cache_len is {ledger.most}")
    if mask is not None and mask.shape[-1] < total:
        raise ValueError(f'"attention_mask" has {mask.shape[-1]} columns; the cached and new tokens need {total}')


def _allowed(mask: Tensor) -> Tensor:
    return mask == 0 if mask.ndim == 4 and mask.is_floating_point() else mask.bool()


def _real_among_new(mask: Tensor, columns: Tensor) -> Tensor:
    if mask.ndim == 2:
        return _allowed(mask.index_select(1, columns))
    return _allowed(mask.gather(3, columns[:, None].expand(mask.shape[0], 1, -1, 1)))[:, 0, :, 0]


def _real_among_cached(mask: Tensor, held: Tensor, is_real: Tensor, columns: Tensor) -> Tensor:
    """A 4D mask's rows for padding may hold anything, so a sequence with no other rows keeps what is `held`."""
    seen = held.shape[1]
    if mask.ndim == 2:
        return _allowed(mask[:, :seen]).expand_as(held)
    allowed, is_real = _allowed(mask)[:, 0], is_real.expand(len(held), -1)
    cached = (allowed[..., :seen] & is_real[..., None]).any(1).where(is_real.any(1, keepdim=True), held)
    real = torch.nn.functional.pad(torch.cat((cached, is_real), 1), (0, mask.shape[-1] - seen - len(columns)))
    causal = torch.arange(mask.shape[-1], device=mask.device) <= columns[:, None]
    differs = allowed != (causal & real[:, None])
    if mask.is_floating_point():
        differs |= ~allowed & (mask[:, 0] > _MASKED_BELOW)
    if (differs.any(-1) & is_real).any():
        raise not_covered("a 4D attention_mask that is not causal with padding", "pass a 2D one")
    return cached


def _follow(ledger: Ledger, layers: list[Pages], held: Tensor, wanted: Tensor) -> None:
    """A later turn's mask may hide cached tokens, such as those that `generate` gave a sequence after its end."""
    if torch.equal(held, wanted):
        return
    if (wanted & ~held).any():
        what = "an attention_mask that shows tokens which an earlier one hid"
        raise not_covered(what, "the cache has not kept them, so hide them again or start a new one")
    sources, targets = ledger.keep(wanted)
    for pages in layers:
        pages.move(sources, targets)


def place(ledger: Ledger, layers: list[Pages], count: int, mask: Any) -> Placement:
    """Places the next `count` columns. With no mask they are all real, and earlier padding stays left out."""
    if mask is not None:
        _check_shape(mask, ledger.batch, count)
    seen = int(ledger.seen) if can_check(ledger.counts) else None
    if seen is not None:
        _check_room(ledger, mask, seen + count)
    columns = ledger.columns(count)
    if mask is None:
        return ledger.place(columns, None)

    mask = mask.to(columns.device)
    is_real = _real_among_new(mask, columns)
    if seen is not None:
        held = ledger.real_columns(seen)
        _follow(ledger, layers, held, _real_among_cached(mask, held, is_real, columns))
    return ledger.place(columns, is_real)
