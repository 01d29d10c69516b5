"""Our pages behind transformers' interface. They take the place of the layers of an empty cache of its own."""

from typing import Any, NoReturn

import torch
from torch import Tensor
from transformers import cache_utils

from ._hf_change import not_covered
from ._hf_pages import Ledger, Pages

_GROWING = (cache_utils.DynamicLayer, cache_utils.DynamicIndexedLayer)
_STATIC = (cache_utils.StaticLayer, cache_utils.StaticIndexedLayer)


class PagedLayer(cache_utils.CacheLayerMixin):  # type: ignore[misc]
    """A cache passes each request to all of its layers in order, so the last one passes it on to the ledger."""

    is_sliding, is_croppable, supports_early_init = False, True, False

    def __init__(self, ledger: Ledger, cache: str, is_last: bool) -> None:
        super().__init__()
        self.ledger, self.pages, self._is_last = ledger, Pages(cache), is_last
        self.is_initialized, self.is_compileable = True, ledger.most is not None

    @property
    def batch_size(self) -> int:
        return self.ledger.batch

    @property
    def cumulative_length(self) -> int | Tensor:
        return self.ledger.seen

    def update(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError("this cache holds the pages of a model that kernwright.hf patched; others cannot use it")

    lazy_initialization = update_indexer = update

    def get_seq_length(self) -> int | Tensor:
        return self.ledger.seen

    def get_max_length(self) -> int:
        return -1 if self.ledger.most is None else self.ledger.most

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self.ledger.most or self.ledger.seen + query_length, 0

    def reset(self) -> None:
        self.crop(-int(self.ledger.seen))

    def crop(self, tokens_to_remove: int) -> None:
        """A negative number counts from the end, and a positive one is the length to keep."""
        if self._is_last:
            seen, count = int(self.ledger.seen), int(tokens_to_remove)
            self.ledger.advance(min(count - seen, 0) if count > 0 else max(count, -seen))

    def reorder_cache(self, beam_idx: Tensor) -> None:
        self.pages.select(beam_idx, self.ledger.batch)
        if self._is_last:
            self.ledger.select(beam_idx)

    def batch_select_indices(self, indices: Any) -> None:
        self.reorder_cache(torch.as_tensor(indices))

    def batch_repeat_interleave(self, repeats: int) -> None:
        self.reorder_cache(torch.arange(self.ledger.batch).repeat_interleave(repeats))


def is_ready(cache: Any, batch: int, format: str) -> bool:
    first = cache.layers[0] if isinstance(cache, cache_utils.Cache) and cache.layers else None
    return isinstance(first, PagedLayer) and first.ledger.batch == batch and first.pages.cache == format


def take_over(cache: Any, layer_count: int, batch: int, format: str, device: torch.device) -> None:
    """For a cache that is not ready."""
    advice = "use a DynamicCache or a StaticCache"
    if not isinstance(cache, cache_utils.Cache):
        raise not_covered(f"past_key_values of the type {type(cache).__name__}", advice)
    if cache.offloading:
        raise not_covered("an offloaded cache", f"{advice} without offloading")
    for layer in cache.layers:
        if type(layer) not in (*_GROWING, *_STATIC, PagedLayer):
            raise not_covered(f"a {type(cache).__name__} of {type(layer).__name__}", advice)
    if cache.get_seq_length() > 0:
        first = cache.layers[0]
        if not isinstance(first, PagedLayer):
            raise not_covered("a cache that an unpatched model has filled", "start from an empty one")
        raise ValueError(
            f'"past_key_values" holds {first.ledger.batch} sequences in {first.pages.cache}, but this call has '
            f"{batch} in {format}; reset it, or use another"
        )
    ledger = Ledger(batch, device, cache.get_max_length() if cache.is_compileable else None)
    cache.layers = [PagedLayer(ledger, format, i == layer_count - 1) for i in range(layer_count)]


def pin(cache: Any) -> None:
    """The graphs of `torch.compile` write in place only into tensors that promise not to move."""
    for layer in cache.layers:
        for value in (*vars(layer.ledger).values(), *vars(layer.pages).values()):
            if isinstance(value, Tensor):
                torch._dynamo.mark_static_address(value)
