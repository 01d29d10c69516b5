"""An array, as far as a signature cares: its type, its extents and its GPU."""

from dataclasses import dataclass
from typing import Any

from . import _native

_GPU_MEMORY = (2, 13)  # DLPack's CUDA and managed devices
_FAMILIES = {0: "i", 1: "u", 2: "f", 4: "bf", 5: "complex"}

# DLPack's type codes, under PyTorch's names.
FLOAT8_CODES = {
    "float8_e4m3fn": 10,
    "float8_e4m3fnuz": 11,
    "float8_e5m2": 12,
    "float8_e5m2fnuz": 13,
    "float8_e8m0fnu": 14,
}
_NAMES = {code: name for name, code in FLOAT8_CODES.items()} | {6: "bool", 10: "e4m3", 12: "e5m2", 14: "e8m0"}


@dataclass(frozen=True)
class Array:
    """`extents` may hold symbolic integers. `device` is None outside GPU memory."""

    dtype: str
    extents: tuple[Any, ...]
    device: int | None = None


def describe(name: str, value: Any) -> Array:
    try:
        device_type, device, code, bits, extents = _native.describe(value)
    except Exception as error:
        raise TypeError(f'"{name}" must be a dense array on a GPU, not this {type(value).__name__}') from error
    dtype = _NAMES.get(code) or f"{_FAMILIES.get(code, f'DLPack type {code} of width ')}{bits}"
    return Array(dtype, extents, device if device_type in _GPU_MEMORY else None)


def common_device(arrays: dict[str, Array]) -> int:
    if not arrays:
        raise TypeError("the call needs an array, to say which GPU runs it; pass an output by name")
    first, device = next((name, array.device) for name, array in arrays.items())
    for name, array in arrays.items():
        if array.device is None:
            raise ValueError(f'"{name}" is not on a GPU')
        if array.device != device:
            raise ValueError(f'"{name}" is on GPU {array.device}, but "{first}" is on GPU {device}')
    assert device is not None
    return device
