"""The built-in kernels as PyTorch custom operators, also reachable as `torch.ops.kernwright`."""

from ._attention import sparse_attention, sparse_attention_fp8, store_fp8_cache
from ._selection import indexer, topk

__all__ = ["indexer", "sparse_attention", "sparse_attention_fp8", "store_fp8_cache", "topk"]
