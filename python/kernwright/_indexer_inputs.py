"""What comes before the indexer, as PyTorch operators: quantizing its keys and its queries."""

from typing import Any

from torch import Tensor

from ._arguments import with_rank
from ._operator import Kernels, as_bytes, operator

_SLOT_BYTES = 132


def as_pages(cache: Tensor) -> Tensor:
    """A view of a key cache as pages of bytes."""
    if cache.dim() > 2:
        if cache.shape[0] > 0 and not cache[0].is_contiguous():  # flattening would copy the whole cache
            raise ValueError('each page of "cache" must be contiguous')
        cache = cache.flatten(1)
    return as_bytes(cache)


def page_size_of(pages: Tensor) -> int:
    """64 if the pages show none, so that the kernel says what shape it needs."""
    return int(pages.shape[1]) // _SLOT_BYTES if pages.dim() == 2 and pages.shape[1] % _SLOT_BYTES == 0 else 64


@operator("(Tensor keys, Tensor(a!) cache, Tensor slots, bool power_of_two=True) -> ()", mutates=("cache",))
def store_indexer_keys(kernels: Kernels, keys: Tensor, cache: Tensor, slots: Tensor, power_of_two: bool = True) -> None:
    """Quantizes each key into its slot of the indexer's cache. A slot outside the cache, such as -1, is skipped."""
    pages, slots = as_pages(cache), with_rank(slots, 1).contiguous()
    kernel = kernels("store_indexer_keys")
    kernel(with_rank(keys, 2), pages, slots, page_size=page_size_of(pages), power_of_two=power_of_two)


@operator("(Tensor q, Tensor? weights=None, float scale=1.0, bool power_of_two=True) -> (Tensor, Tensor)")
def quantize_indexer_queries(
    kernels: Kernels, q: Tensor, weights: Tensor | None = None, scale: float = 1.0, power_of_two: bool = True
) -> Any:
    """Returns the `q` and `weights` of `indexer`: e4m3 codes, and `weights * (each head's own scale) * scale`."""
    weights = None if weights is None else with_rank(weights, 2)
    return kernels("quantize_indexer_queries")(q, scale, weights=weights, power_of_two=power_of_two)
