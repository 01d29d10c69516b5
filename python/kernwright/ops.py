"""The built-in kernels as PyTorch operators. All but `bit_linear` are also reachable as `torch.ops.kernwright`."""

from ._attention import sparse_attention, sparse_attention_fp8, store_fp8_cache
from ._bit_linear import bit_linear
from ._bitnet import quantize_activations, quantize_weights, ternary_linear
from ._indexer import indexer
from ._selection import topk

__all__ = [
    "bit_linear",
    "indexer",
    "quantize_activations",
    "quantize_weights",
    "sparse_attention",
    "sparse_attention_fp8",
    "store_fp8_cache",
    "ternary_linear",
    "topk",
]
