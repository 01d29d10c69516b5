"""What a `TernaryLinear` computes: the packed product in autocast's type, and the gradient of its input."""

from typing import Any

import torch
from torch import Tensor

from ._bit_linear import operand_gradients, result_dtype
from ._bitnet import as_rows, ternary_linear, with_axes_of
from ._operator import Kernels, operator


def _product(x: Tensor, packed: Tensor, scale: Tensor, bias: Tensor | None, outputs: int, dtype: torch.dtype) -> Tensor:
    x = x if dtype == x.dtype else x.float()  # so that the result is rounded only once
    y = ternary_linear(x, packed, scale, bias, outputs)
    return y if y.dtype == dtype else y.to(dtype)


@operator("(Tensor dy, Tensor packed, Tensor scale) -> Tensor")
def _ternary_linear_backward(kernels: Kernels, dy: Tensor, packed: Tensor, scale: Tensor) -> Any:
    """The scale goes into `dy`, in float32. In the unpacked weights, its rounding would shift every gradient alike."""
    rows = as_rows("dy", dy)
    scaled = torch.mul(rows, scale.reshape(1), out=torch.empty_like(rows))
    dx, _ = operand_gradients(kernels, scaled, None, packed, scale.new_ones(()), packed.shape[1])
    return with_axes_of(dy, dx)


class _WithInputGradient(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, packed: Tensor, scale: Tensor, bias: Tensor | None, outputs: int, dtype: torch.dtype
    ) -> Tensor:
        ctx.save_for_backward(packed, scale)
        return _product(x, packed, scale, bias, outputs, dtype)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        packed, scale = ctx.saved_tensors
        is_empty = dy.numel() == 0
        dx = (
            dy.new_empty((*dy.shape[:-1], packed.shape[1])) if is_empty else _ternary_linear_backward(dy, packed, scale)
        )
        return dx, None, None, None, None, None


def ternary_layer(x: Tensor, packed: Tensor, scale: Tensor, bias: Tensor | None, outputs: int) -> Tensor:
    """A scale or a bias that wants a gradient is left to the operator, whose backward pass raises."""
    wants_dx = torch.is_grad_enabled() and x.requires_grad
    if wants_dx and not scale.requires_grad and (bias is None or not bias.requires_grad):
        return _WithInputGradient.apply(x, packed, scale, bias, outputs, result_dtype(x))
    return _product(x, packed, scale, bias, outputs, result_dtype(x))
