"""Hugging Face's packing of ternary codes, and a tensor that stands for the weights that they encode."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

_READ_ONLY = 'the "weight" of a TernaryLinear is read-only; change its "packed" and "scale"'


def pack(codes: Tensor) -> Tensor:
    raised = torch.nn.functional.pad(codes, (0, 0, 0, -len(codes) % 4)).add(1).to(torch.uint8)
    bands = raised.chunk(4)
    return bands[0] | bands[1] << 2 | bands[2] << 4 | bands[3] << 6


def unpack(packed: Tensor, outputs: int) -> Tensor:
    return torch.cat([packed >> shift & 3 for shift in (0, 2, 4, 6)])[:outputs].to(torch.int8) - 1


def read_weight(weight: Tensor) -> tuple[Tensor, int]:
    """New packed codes from a checkpoint's, and how many outputs they have."""
    if weight.dim() != 2 or weight.numel() == 0:
        raise ValueError(f'"weight" has the shape {tuple(weight.shape)}; it needs rows and columns')
    if weight.dtype == torch.uint8:
        if (weight & weight >> 1 & 0b01010101).any():
            raise ValueError('"weight" is not packed ternary codes: a pair of its bits is 3')
        return weight.clone(), 4 * len(weight)
    if not ((weight == 0) | (weight.abs() == 1)).all():
        raise ValueError('"weight" has values other than -1, 0 and 1; load it into a BitLinear, and use to_ternary')
    return pack(weight), len(weight)


class UnpackedOnUse(Tensor):  # type: ignore[misc]
    """A read-only matrix with no memory. Models ask a weight's type on each call, which must not cost its unpacking."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    _compute: Callable[[], Tensor]

    def __new__(cls, shape: tuple[int, ...], dtype: torch.dtype, device: Any, compute: Callable[[], Tensor]) -> Any:
        with torch.inference_mode(False):  # `.data` fails on an inference tensor of a subclass
            matrix = Tensor._make_wrapper_subclass(cls, shape, dtype=dtype, device=device)
        matrix._compute = compute
        return matrix

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, value: Tensor) -> None:
        raise RuntimeError(_READ_ONLY)

    def __repr__(self) -> str:
        return repr(self._compute())

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is torch.ops.aten.detach.default:  # so that `.data` is read-only too
            return cls(args[0].shape, args[0].dtype, args[0].device, args[0]._compute)
        declared = function._schema.arguments
        given = dict(zip((argument.name for argument in declared), args)) | kwargs
        if any(a.alias_info and a.alias_info.is_write and isinstance(given.get(a.name), cls) for a in declared):
            raise RuntimeError(_READ_ONLY)
        args, kwargs = tree_map_only(cls, lambda matrix: matrix._compute(), (args, kwargs))
        return function(*args, **kwargs)
