"""Compiling ahead, for a range of shapes."""

import operator
import os
import re

from . import _native, _runtime
from ._frameworks import torch_type_name
from ._kernel import Kernel
from ._signature import spell


def _spell_value(name: str, value: object, is_free: bool) -> str:
    if type(value).__module__ == "torch" and type(value).__name__ == "dtype":
        return torch_type_name(value)
    if not isinstance(value, range):
        if not re.fullmatch(r"[\w.+-]+", str(value)):
            raise TypeError(f'"{name}" is {value!r}; give one value, such as 8 or "f16", or a range()')
        return str(value)
    if not value:
        raise ValueError(f'"{name}" is {value}, which is empty')
    least, most = sorted((value[0], value[-1]))
    return str(most) if is_free or least == most else f"{least}..{most}"  # a free dimension is in no key


def prepare(
    kernel: Kernel | str | os.PathLike[str], shape: str = "", /, *, device: int | None = None, **dimensions: object
) -> None:
    """Loads every bucket in a range of shapes, compiling on all cores, so that no later call in it compiles.

    The range is text, such as "tokens=1..512,heads=16", or keywords, such as `tokens=range(1, 513), heads=16`.
    `device` is a GPU's number, by default that of the current one. It tunes nothing, even inside `tuning()`.
    """
    if not isinstance(shape, str):
        raise TypeError(f'the shape is {shape!r}; give text, such as "tokens=1..512", or keywords')
    loaded = kernel if isinstance(kernel, Kernel) else Kernel(kernel)
    free = [name for name, entry in loaded._signature.dimensions.items() if entry["kind"] == "free"]
    named = {name: _spell_value(name, value, name in free) for name, value in dimensions.items() if value is not None}
    ordinal = _native.context_device() or 0 if device is None else operator.index(device)
    shapes = ",".join(filter(None, (shape, spell(named))))
    _native.prepare(_runtime.handle(), os.fsencode(loaded._source), shapes, _runtime.state.profile, ordinal)
