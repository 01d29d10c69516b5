"""The sparse attention indexer, as a PyTorch operator."""

from typing import Any

from torch import Tensor

from ._operator import Kernels, as_bytes, operator


@operator("(Tensor q, Tensor cache, Tensor weights, Tensor lengths, Tensor table, int k) -> Tensor")
def indexer(kernels: Kernels, q: Tensor, cache: Tensor, weights: Tensor, lengths: Tensor, table: Tensor, k: int) -> Any:
    """The cache slots of each row's best `k` positions, then -1: the `indices` of `sparse_attention`."""
    if cache.dim() > 2:
        if cache.shape[0] > 0 and not cache[0].is_contiguous():  # flattening would copy the whole cache
            raise ValueError('each page of "cache" must be contiguous')
        cache = cache.flatten(1)
    return kernels("indexer")(q, as_bytes(cache), weights, lengths, table, k=k)
