"""What the parts of `hf.patch` share. Each plans its changes, and none is applied until nothing can be refused."""

from collections.abc import Callable
from typing import NamedTuple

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


def need_own_forward(name: str, module: Module) -> None:
    if not _conversion.runs_its_own_forward(module):
        raise not_covered(f'"{name}", whose forward method was replaced', "patch the model before wrapping it")
