"""BitNet b1.58's quantization-aware linear layer, as one autograd node around two private operators."""

from typing import Any

import torch
from torch import Tensor

from . import _native
from ._arguments import dense
from ._bitnet import as_rows, with_axes_of
from ._frameworks import torch_dtype, torch_type_name
from ._operator import Kernels, operator

_FLOAT_NAMES = {torch.bfloat16: "bf16", torch.float16: "f16", torch.float32: "f32"}


def check_ste(ste: str) -> None:
    if ste not in ("round", "whole"):
        raise ValueError(f'"ste" is {ste!r}; it must be "round" or "whole"')


def result_dtype(x: Tensor) -> torch.dtype:
    """That of `torch.nn.functional.linear`."""
    return torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else x.dtype


def is_sharded(tensor: Tensor) -> bool:
    """Whether it is a DTensor, whose class takes a second to import."""
    return type(tensor) not in (Tensor, torch.nn.Parameter) and hasattr(tensor, "placements")


def _check(x: Tensor, w: Tensor, bias: Tensor | None) -> None:
    """In the terms of the layer, whose tensors the kernels see reshaped, or not at all if there are no tokens."""
    for name, tensor in (("x", x), ("w", w), ("bias", bias))[: 2 if bias is None else 3]:
        if not isinstance(tensor, Tensor):
            raise TypeError(f'"{name}" must be a tensor, not this {type(tensor).__name__}')
        if is_sharded(tensor):
            raise TypeError(
                f'"{name}" is a DTensor, and a BitLinear has no tensor parallelism: its weights share one scale, '
                "and each token has one, which no shard can find alone. Use FSDP, or leave the layer out of the plan"
            )
        if tensor.dtype not in _FLOAT_NAMES:
            raise TypeError(f'"{name}" is {torch_type_name(tensor.dtype)}; it must be bf16 or f16 or f32')
        if not (tensor.is_cuda or tensor.is_meta):
            raise ValueError(f'"{name}" is not on a GPU')
        if tensor.device != x.device:
            raise ValueError(f'"{name}" is on {tensor.device}, but "x" is on {x.device}')
    if w.dim() != 2 or w.numel() == 0 or w.shape[1] > 65536:
        raise ValueError(f'"w" has the shape {tuple(w.shape)}; it needs 1 or more rows of 1 to 65536 columns')
    if x.dim() == 0 or x.shape[-1] != w.shape[1]:
        raise ValueError(f'"x" has the shape {tuple(x.shape)}, but "w" has {w.shape[1]} columns')
    if bias is not None and bias.shape != w.shape[:1]:
        raise ValueError(f'"bias" has the shape {tuple(bias.shape)}, but "w" has {w.shape[0]} rows')


def _is_empty(x: Tensor) -> bool:
    """A symbolic size is not asked, since both answers give the same shapes."""
    count = x.numel()
    return type(count) is int and count == 0


@operator("(Tensor x, Tensor w, Tensor? bias, str y_type) -> (Tensor, Tensor, Tensor)")
def _bit_linear_forward(kernels: Kernels, x: Tensor, w: Tensor, bias: Tensor | None, y_type: str) -> Any:
    """Returns y, and what spares the backward pass two reads of w: its packed codes and its mean magnitude."""
    if _is_empty(x):
        y = x.new_empty((*x.shape[:-1], w.shape[0]), dtype=torch_dtype(y_type))
        packed = w.new_empty(((w.shape[0] + 3) // 4, w.shape[1]), dtype=torch.uint8)
        return y, packed, w.new_empty((), dtype=torch.float32)
    bias = None if bias is None else bias.contiguous()
    y, packed, mean = kernels("bit_linear_forward")(as_rows("x", x), dense(w), bias=bias, y_type=y_type)
    return with_axes_of(x, y), packed, mean


def _product(a: Tensor, b: Tensor) -> Tensor:
    """With `out`, autocast leaves the type alone."""
    return torch.mm(a, b, out=a.new_empty((a.shape[0], b.shape[1])))


def operand_gradients(
    kernels: Kernels, dy: Tensor, x: Tensor | None, packed: Tensor | None, mean: Tensor, inputs: int
) -> tuple[Tensor | None, Tensor | None]:
    """That of the quantized x needs `packed`, and that of the quantized w needs `x`."""
    tokens, outputs = dy.shape
    xq = None if x is None else dy.new_empty((tokens, inputs))
    wq = None if packed is None else dy.new_empty((outputs, inputs))
    mean = None if packed is None else mean
    kernels("bit_linear_operands")(x=x, packed=packed, mean=mean, xq=xq, wq=wq, tokens=tokens, outputs=outputs)
    xq_grad = None if wq is None else _product(dy, wq)
    del wq  # the next product takes its memory
    return xq_grad, None if xq is None else _product(dy.T, xq)


def _room_for(gradient: Tensor, of: Tensor) -> Tensor:
    """The gradient is finished in place where the types allow."""
    return gradient if gradient.dtype == of.dtype else torch.empty_like(gradient, dtype=of.dtype)


@operator("(Tensor dy, Tensor x, Tensor w, Tensor? packed, Tensor mean, str ste, bool wants_dw) -> Tensor[]")
def _bit_linear_backward(
    kernels: Kernels, dy: Tensor, x: Tensor, w: Tensor, packed: Tensor | None, mean: Tensor, ste: str, wants_dw: bool
) -> Any:
    """Returns dx if `packed` is given, and then dw if it is wanted."""
    if _is_empty(x):
        return [t.new_zeros(t.shape) for t, wanted in ((x, packed is not None), (w, wants_dw)) if wanted]
    if _native.context_device() is None:
        dy.new_zeros(1)  # a launch of PyTorch's own gives autograd's new thread the context that cuBLAS expects
    dy, rows = as_rows("dy", dy), as_rows("x", x)
    xq_grad, wq_grad = operand_gradients(kernels, dy, rows if wants_dw else None, packed, mean, w.shape[1])

    if ste == "whole":
        dx = None if xq_grad is None else xq_grad.to(x.dtype)
        dw = None if wq_grad is None else wq_grad.to(w.dtype)
    else:
        dx = None if xq_grad is None else _room_for(xq_grad, x)
        dw = None if wq_grad is None else _room_for(wq_grad, w)
        of_x = {} if dx is None else {"x": rows, "xq_grad": xq_grad, "dx": dx}
        of_w = {} if dw is None else {"w": dense(w), "mean": mean, "wq_grad": wq_grad, "dw": dw}
        kernels("bit_linear_gradients")(**of_x, **of_w, tokens=dy.shape[0], outputs=dy.shape[1])
    return [t for t in (None if dx is None else with_axes_of(x, dx), dw) if t is not None]


class _BitLinear(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, x: Tensor, w: Tensor, bias: Tensor | None, ste: str, y_type: str) -> Tensor:
        y, packed, mean = _bit_linear_forward(x, w, bias, y_type)
        ctx.save_for_backward(x, w, packed if ctx.needs_input_grad[0] else None, mean)
        ctx.ste, ctx.bias_dtype = ste, None if bias is None else bias.dtype
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, w, packed, mean = ctx.saved_tensors
        wants_dx, wants_dw, wants_db = ctx.needs_input_grad[:3]
        found = _bit_linear_backward(dy, x, w, packed, mean, ctx.ste, wants_dw) if wants_dx or wants_dw else []
        db = None
        if wants_db:
            db = dy.reshape(-1, w.shape[0]).sum(0, dtype=torch.promote_types(dy.dtype, ctx.bias_dtype))
        return found[0] if wants_dx else None, found[-1] if wants_dw else None, db, None, None


def bit_linear(x: Tensor, w: Tensor, ste: str = "round", *, bias: Tensor | None = None) -> Tensor:
    """`linear(x, w, bias)` with x quantized to int8 for each token, and w to -1, 0 or 1.

    With `ste="round"` the gradient skips round() alone, and passes the clamp and the scales. With "whole" it passes
    each quantizer unchanged.
    """
    check_ste(ste)
    _check(x, w, bias)
    return _BitLinear.apply(x, w, bias, ste, _FLOAT_NAMES[result_dtype(x)])
