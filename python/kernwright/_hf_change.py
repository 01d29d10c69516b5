"""What the parts of `hf.patch` share. Each plans its changes, and none is applied until nothing can be refused."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from . import _conversion


class Change(NamedTuple):
    name: str
    module: Module
    description: str
    apply: Callable[[], None]


def not_covered(what: str, advice: str) -> NotImplementedError:
    return NotImplementedError(f"kernwright.hf does not cover {what}; {advice}")


def stock_name(cls: type) -> str | None:
    """Its name, if it is transformers' own. A checkpoint's remote code may use the same names for other classes."""
    return cls.__name__ if cls.__module__.startswith("transformers.") else None


def can_fuse(first: Tensor, second: Tensor) -> bool:
    """Whether our small kernels can take these. They have no gradients, and a compiler fuses more than they do."""
    return (
        not torch.compiler.is_compiling()
        and not (torch.is_grad_enabled() and (first.requires_grad or second.requires_grad))
        and first.dtype == second.dtype
        and first.dtype in (torch.bfloat16, torch.float16)
        and first.device == second.device
        and first.is_cuda
        and first.shape[-1] == second.shape[-1]
        and first.shape[-1] % 8 == 0
    )


def need_own_forward(name: str, module: Module) -> None:
    if not _conversion.runs_its_own_forward(module):
        raise not_covered(f'"{name}", whose forward method was replaced', "patch the model before wrapping it")
