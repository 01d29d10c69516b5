"""Brings an operator's small arguments, as engines hold them, into the form that kernels take.

Each function returns the tensor itself when it is in that form already. What it cannot mend it passes on, for the
kernel to refuse by name, and so with None. All work on fake tensors, and all can be captured in a graph.
"""

import torch
from torch import Tensor, int32
from torch._subclasses import FakeTensor

_LEAST, _MOST = -(2**31), 2**31 - 1
_NARROW = (torch.int8, torch.uint8, torch.int16, torch.uint16)


def dense(tensor: Tensor, align_bytes: int = 16) -> Tensor:
    """The tensor itself if it is contiguous and aligned, or else a copy."""
    if not tensor.is_contiguous():
        return tensor.contiguous()
    if isinstance(tensor, FakeTensor) or tensor.data_ptr() % align_bytes == 0:
        return tensor
    return tensor.clone()


def aligned_rows(tensor: Tensor) -> Tensor:
    """The tensor itself if a kernel can read its rows where they lie, or else a copy."""
    steps = (tensor.storage_offset(), *tensor.stride()[:-1])
    if tensor.stride(-1) == 1 and all(step * tensor.itemsize % 16 == 0 for step in steps):
        return tensor
    return dense(tensor)


def with_rank(tensor: Tensor, rank: int) -> Tensor:
    """A view without surplus axes of one entry, as in T x 1 x k or B x 1. The first axis goes last, if at all."""
    for axis in (*range(tensor.dim() - 2, 0, -1), -1, 0):
        if tensor.dim() > rank and tensor.shape[axis] == 1:
            tensor = tensor.squeeze(axis)
    return tensor


def _narrowed(tensor: Tensor) -> Tensor:
    """Values that int32 cannot hold stop at its ends, since wrapping could turn them into valid slots."""
    if tensor.dtype in _NARROW:
        return tensor.to(int32)
    if tensor.dtype == torch.int64:
        return tensor.clamp(_LEAST, _MOST).to(int32)
    if tensor.dtype in (torch.uint32, torch.uint64):  # PyTorch can neither clamp nor compare these
        signed = tensor.view(int32 if tensor.dtype == torch.uint32 else torch.int64)
        return signed.masked_fill(signed < 0, _MOST).clamp(max=_MOST).to(int32)
    return tensor


def as_int32(tensor: Tensor | None, rank: int) -> Tensor:
    """Indices, lengths or a table, of any integer type and strides, as int32 with a contiguous last axis.

    Rows that lie apart are not copied, so the script must declare the strides of the leading axes.
    """
    if not isinstance(tensor, Tensor) or (tensor.dtype is int32 and tensor.ndim == rank and tensor.is_contiguous()):
        return tensor
    tensor = _narrowed(with_rank(tensor, rank))
    return tensor if tensor.dim() == 0 or tensor.stride(-1) == 1 else tensor.contiguous()


def as_float32(tensor: Tensor | None, rank: int, align_bytes: int = 4) -> Tensor:
    """Weights or logits, of any floating type and strides, as dense float32."""
    if not isinstance(tensor, Tensor):
        return tensor
    if tensor.dtype is not torch.float32 and tensor.is_floating_point():
        tensor = tensor.float()
    return dense(tensor if tensor.ndim == rank else with_rank(tensor, rank), align_bytes)
