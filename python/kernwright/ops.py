"""The built-in kernels as PyTorch operators. Most are also reachable as `torch.ops.kernwright`."""

from ._attention import sparse_attention, sparse_attention_fp8, store_fp8_cache
from ._bit_linear import bit_linear
from ._bitnet import quantize_activations, quantize_weights, ternary_linear
from ._indexer import indexer, indexer_unpaged
from ._indexer_inputs import quantize_indexer_queries, store_indexer_keys
from ._selection import topk, topk_indices

__all__ = [
    "bit_linear",
    "indexer",
    "indexer_unpaged",
    "quantize_activations",
    "quantize_indexer_queries",
    "quantize_weights",
    "sparse_attention",
    "sparse_attention_fp8",
    "store_fp8_cache",
    "store_indexer_keys",
    "ternary_linear",
    "topk",
    "topk_indices",
]
