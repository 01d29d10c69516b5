"""Decodes what `_native.layout` says of a call's values."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

NONE, NUMBER, OPTION, ARRAY = range(4)

_GPU_MEMORY = (2, 13)  # DLPack's CUDA and managed devices
_FAMILIES = {0: "i", 1: "u", 2: "f", 4: "bf", 5: "complex", 6: "bool"}
_E4M3 = (10, 8)


@dataclass(frozen=True)
class Array:
    """`extents` may hold symbolic integers. `device` is None outside GPU memory."""

    dtype: str
    extents: tuple[Any, ...]
    strides: tuple[int, ...] = ()
    device: int | None = None


def decode(layout: bytes) -> list[Array | None]:
    """An entry for each value: None for all but arrays."""
    words = iter(memoryview(layout).cast("q"))
    arrays: list[Array | None] = []
    for kind in words:
        if kind == ARRAY:
            _, device_type, device, code, bits, rank = islice(words, 6)
            dtype = "e4m3" if (code, bits) == _E4M3 else f"{_FAMILIES.get(code, f'DLPack type {code} of width ')}{bits}"
            extents, strides = tuple(islice(words, rank)), tuple(islice(words, rank))
            arrays.append(Array(dtype, extents, strides, device if device_type in _GPU_MEMORY else None))
            continue
        if kind == OPTION:
            tuple(islice(words, next(words)))
        arrays.append(None)
    return arrays
