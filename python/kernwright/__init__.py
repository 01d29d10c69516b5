"""Tuned CUDA kernels for PyTorch and CuPy arrays. Only `ops`, `nn`, `hf` and `flash_mla` need PyTorch."""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING

from ._kernel import Kernel, load
from ._native import Error
from ._native import version as __version__
from ._prepare import prepare
from ._runtime import Resolution, use_profile
from ._tune import Tuning
from ._tuning import tuning

__all__ = ["Error", "Kernel", "Resolution", "Tuning", "__version__", "load", "prepare", "tuning", "use_profile"]

if TYPE_CHECKING:
    from . import flash_mla as flash_mla
    from . import hf as hf
    from . import nn as nn
    from . import ops as ops


def __getattr__(name: str) -> ModuleType:
    if name in ("flash_mla", "hf", "nn", "ops"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


# An exported program names its operators, and loads only once they are registered. PyTorch before 2.4 has no custom_op.
if hasattr(sys.modules.get("torch.library"), "custom_op"):
    importlib.import_module(".ops", __name__)
    importlib.import_module(".flash_mla", __name__)
