"""BitNet b1.58's quantizers, and inference from packed weights."""

import math
from typing import Any

import torch
from torch import Tensor

from ._arguments import dense
from ._frameworks import torch_type_name
from ._operator import Kernels, operator


def as_rows(name: str, tensor: Tensor) -> Tensor:
    """A dense matrix, with a row for each index of the leading axes."""
    if tensor.dim() == 0:
        raise ValueError(f'"{name}" has 0 axes; it needs 1 or more')
    return dense(tensor if tensor.dim() == 2 else tensor.reshape(math.prod(tensor.shape[:-1]), tensor.shape[-1]))


def with_axes_of(x: Tensor, rows: Tensor) -> Tensor:
    """Undoes `as_rows` on a new tensor. Autograd does not see a view, so the caller may change the result in place."""
    return rows if x.dim() == 2 else torch.ops.aten._unsafe_view(rows, (*x.shape[:-1], *rows.shape[1:]))


@operator("(Tensor w) -> (Tensor, Tensor)")
def quantize_weights(kernels: Kernels, w: Tensor) -> Any:
    """A matrix's int8 codes of -1, 0 or 1, and the float32 scale that turns them back into weights."""
    if w.dim() == 2 and w.numel() == 0:  # the mean of nothing
        return torch.empty_like(w, dtype=torch.int8), w.new_full((), math.nan, dtype=torch.float32)
    return kernels("quantize_weights")(dense(w))


@operator("(Tensor x) -> (Tensor, Tensor)")
def quantize_activations(kernels: Kernels, x: Tensor) -> Any:
    """Int8 codes, and for each row along the last axis the float32 scale that turns them back into values."""
    codes, scales = kernels("quantize_activations")(as_rows("x", x))
    return with_axes_of(x, codes), with_axes_of(x, scales)


@operator("(Tensor x, Tensor packed, Tensor scale, Tensor? bias=None, SymInt? out_features=None) -> Tensor")
def ternary_linear(
    kernels: Kernels,
    x: Tensor,
    packed: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    out_features: int | None = None,
) -> Any:
    """Quantizes x, and multiplies it by 2-bit weights in Hugging Face's packing and then by `scale`.

    `out_features` is four for each row of `packed`, unless it is given.
    """
    if packed.dim() != 2:
        raise ValueError(f'"packed" has {packed.dim()} axes; it needs 2')
    if scale.numel() != 1:
        raise ValueError(f'"scale" has the shape {tuple(scale.shape)}; it needs one element')
    outputs = 4 * packed.shape[0] if out_features is None else out_features
    scale = scale.reshape(()) if scale.dim() else scale
    bias, y_type = None if bias is None else bias.contiguous(), torch_type_name(x.dtype)
    y = kernels("ternary_linear")(as_rows("x", x), packed, scale, bias=bias, outputs=outputs, y_type=y_type)
    return with_axes_of(x, y)
