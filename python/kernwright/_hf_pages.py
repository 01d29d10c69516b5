"""A batch's paged caches, and where each token goes in them.

transformers counts a batch's *columns*, padding included. The pages hold only real tokens, so that the indexer never
sees padding, wherever it lies. Page p of sequence b is number `p * batch + b`, so a cache grows at its end.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from . import ops

LATENT, ROPE, KEY_WIDTH = 512, 64, 128
_PAGE, _KEY_PAGE_BYTES, _FP8_BYTES = 64, 64 * 132, 656


@dataclass(frozen=True)
class Placement:
    """One call's tokens, in the order of a flattened batch. Padding has a length of 0 and the slot -1."""

    lengths: Tensor  # how many tokens each one sees, itself included
    slots: Tensor
    requests: Tensor | None  # each one's sequence; None when there is one token for each
    table: Tensor

    def on(self, device: torch.device) -> "Placement":
        if self.table.device == device:
            return self
        return replace(self, **{name: value.to(device) for name, value in vars(self).items() if value is not None})


class Ledger:
    """What all layers share. With `most` columns it never moves, and counts on the device, so a graph can hold it."""

    def __init__(self, batch: int, device: torch.device, most: int | None = None) -> None:
        self.most = most
        self.seen: int | Tensor = 0 if most is None else _zeros((), torch.int64, device)
        self.counts = _zeros((batch, 1), torch.int64, device)  # [b, c] is how many of the first c columns are real
        self._resize(most or 0)

    @property
    def batch(self) -> int:
        return int(self.counts.shape[0])

    @property
    def room(self) -> int:
        return int(self.counts.shape[1]) - 1

    def _resize(self, columns: int) -> None:
        width, device = -(-columns // _PAGE), self.counts.device
        self.counts = _extended(self.counts, width * _PAGE + 1, axis=1)
        pages = torch.arange(width * self.batch, device=device).view(width, self.batch).T
        self.table = pages.to(torch.int32, memory_format=torch.contiguous_format)
        slots = (pages[..., None] * _PAGE + torch.arange(_PAGE, device=device)).flatten(1)
        self.slot_at = torch.nn.functional.pad(slots, (1, 0), value=-1)  # by length

    def columns(self, count: int) -> Tensor:
        """Those of the next `count` tokens, for which it makes room if it may."""
        if self.most is None and self.seen + count > self.room:
            self._resize(max(self.seen + count, self.room + self.room // 4))
        return torch.arange(count, device=self.counts.device) + self.seen

    def place(self, columns: Tensor, is_real: Tensor | None) -> Placement:
        """It takes effect with `advance`, so a call that fails leaves the cache as it was."""
        count, device = columns.shape[0], columns.device
        before = self.counts.index_select(1, columns[:1])
        totals = before + (torch.arange(1, count + 1, device=device) if is_real is None else is_real.cumsum(1))
        self.counts.index_copy_(1, columns + 1, totals)
        lengths = totals if is_real is None else totals * is_real
        requests = None
        if count > 1:
            requests = torch.arange(self.batch, device=device, dtype=torch.int32)[:, None].repeat(1, count).flatten()
        return Placement(lengths.flatten().int(), self.slot_at.gather(1, lengths).flatten(), requests, self.table)

    def advance(self, count: int) -> None:
        if isinstance(self.seen, Tensor):
            self.seen.add_(count)
        else:
            self.seen += count

    def real_columns(self, count: int) -> Tensor:
        return self.counts[:, : count + 1].diff() > 0

    def keep(self, wanted: Tensor) -> tuple[Tensor, Tensor]:
        """Makes padding of the seen columns that are not `wanted`. Returns the others' old slots, and their new."""
        counts = self.counts[:, 1 : wanted.shape[1] + 1]
        sources = self.slot_at.gather(1, counts)[wanted]
        counts.copy_(wanted.cumsum(1))
        return sources, self.slot_at.gather(1, counts)[wanted]

    def select(self, sequences: Tensor) -> None:
        chosen = self.counts[sequences.to(self.counts.device)]
        if len(chosen) == self.batch:
            self.counts.copy_(chosen)
        else:
            self.counts = _zeros(chosen.shape, chosen.dtype, chosen.device).copy_(chosen)
            self._resize(self.room)


class Pages:
    """One layer's latents, and its indexer's keys. Each is allocated on the device that first writes it."""

    def __init__(self, cache: str) -> None:
        self.cache = cache
        self.latents: Tensor | None = None
        self.keys: Tensor | None = None

    def store_latents(self, tokens: Tensor, placement: Placement) -> Tensor:
        if self.latents is None:
            width, dtype = (_FP8_BYTES, torch.uint8) if self.cache == "fp8" else (LATENT + ROPE, torch.bfloat16)
            self.latents = _zeros((0, _PAGE, width), dtype, tokens.device)
        self.latents = _extended(self.latents, placement.table.numel() + 1)  # a spare page, where PyTorch puts slot -1
        if self.cache == "fp8":
            ops.store_fp8_cache(tokens[:, :LATENT], tokens[:, LATENT:], self.latents, placement.slots)
        else:
            self.latents.flatten(0, 1).index_put_((placement.slots,), tokens)
        return self.latents

    def store_keys(self, keys: Tensor, placement: Placement) -> Tensor:
        if self.keys is None:
            self.keys = _zeros((0, _KEY_PAGE_BYTES), torch.uint8, keys.device)
        self.keys = _extended(self.keys, placement.table.numel() + 1)
        ops.store_indexer_keys(keys, self.keys, placement.slots)
        return self.keys

    def move(self, sources: Tensor, targets: Tensor) -> None:
        parts = [] if self.latents is None else [self.latents]
        if self.keys is not None:
            parts += self.keys[:, : _PAGE * KEY_WIDTH], self.keys[:, _PAGE * KEY_WIDTH :]  # codes, and scales
        for part in parts:
            slots, old, new = part.view(len(part), _PAGE, -1), sources.to(part.device), targets.to(part.device)
            slots[new // _PAGE, new % _PAGE] = slots[old // _PAGE, old % _PAGE]

    def select(self, sequences: Tensor, batch: int) -> None:
        self.latents, self.keys = (_selected(pages, sequences, batch) for pages in (self.latents, self.keys))


def _zeros(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """A cache that was filled in inference mode can be written outside it."""
    if torch.compiler.is_compiling():
        return torch.zeros(shape, dtype=dtype, device=device)
    with torch.inference_mode(False):
        return torch.zeros(shape, dtype=dtype, device=device)


def _extended(tensor: Tensor, extent: int, axis: int = 0) -> Tensor:
    if tensor.shape[axis] >= extent:
        return tensor
    larger = _zeros((*tensor.shape[:axis], extent, *tensor.shape[axis + 1 :]), tensor.dtype, tensor.device)
    larger.narrow(axis, 0, tensor.shape[axis]).copy_(tensor)
    return larger


def _selected(pages: Tensor | None, sequences: Tensor, batch: int) -> Tensor | None:
    """In place if the batch keeps its size."""
    if pages is None:
        return None
    chosen = pages[:-1].unflatten(0, (-1, batch))[:, sequences.to(pages.device)].flatten(0, 1)
    if len(chosen) + 1 != len(pages):
        return _extended(chosen, len(chosen) + 1)
    pages[:-1] = chosen
    return pages
