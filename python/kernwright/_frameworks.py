"""What differs between PyTorch and CuPy: allocating, streams, and copying to the host. Neither is imported here."""

import ctypes
import math
import sys
from collections.abc import Callable
from functools import partial
from itertools import starmap
from typing import Any, Protocol

from . import _native
from ._layout import Array

_TYPE_NAMES = {
    "f64": "float64",
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "e4m3": "float8_e4m3fn",
    "i64": "int64",
    "i32": "int32",
    "i16": "int16",
    "i8": "int8",
    "u8": "uint8",
}


class Framework(Protocol):
    """For one device."""

    def allocator(self, likes: list[Array]) -> Callable[[], tuple[Any, ...]]: ...
    def stream_getter(self) -> Callable[[], int]: ...
    def is_capturing(self) -> bool: ...
    def download(self, array: Any) -> bytes: ...
    def mark_written(self, array: Any) -> None: ...


def torch_dtype(name: str) -> Any:
    return getattr(sys.modules["torch"], _TYPE_NAMES[name])


def torch_type_name(dtype: Any) -> str:
    long_name = str(dtype).removeprefix("torch.")
    return next((short for short, long in _TYPE_NAMES.items() if long == long_name), long_name)


def _contiguous_strides(extents: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(max(1, n) for n in extents[axis + 1 :]) for axis in range(len(extents)))


class _Torch:
    def __init__(self, device: int) -> None:
        self._torch: Any = sys.modules["torch"]
        self._device = device

    def allocator(self, likes: list[Array]) -> Callable[[], tuple[Any, ...]]:
        torch, device = self._torch, self._device
        layouts = [(like.extents, _contiguous_strides(like.extents), torch_dtype(like.dtype)) for like in likes]

        def plain() -> tuple[Any, ...]:
            return tuple(torch.empty(extents, dtype=dtype, device=f"cuda:{device}") for extents, _, dtype in layouts)

        try:  # what torch.compile's own code allocates with: quicker, but for the current device only
            quick, current_device = torch._C._dynamo.guards._empty_strided_cuda, torch._C._cuda_getDevice
        except AttributeError:
            return plain
        return lambda: tuple(starmap(quick, layouts)) if current_device() == device else plain()

    def stream_getter(self) -> Callable[[], int]:
        return partial(self._torch._C._cuda_getCurrentRawStream, self._device)

    def is_capturing(self) -> bool:
        with self._torch.cuda.device(self._device):
            return bool(self._torch.cuda.is_current_stream_capturing())

    def download(self, array: Any) -> bytes:
        host = (array if isinstance(array, self._torch.Tensor) else self._torch.from_dlpack(array)).cpu().contiguous()
        return ctypes.string_at(host.data_ptr(), host.nbytes)

    def mark_written(self, array: Any) -> None:
        if isinstance(array, self._torch.Tensor) and not array.is_inference():
            self._torch.autograd.graph.increment_version(array)


class _CuPy:
    def __init__(self, device: int) -> None:
        self._cupy: Any = sys.modules["cupy"]
        self._device = device

    def allocator(self, likes: list[Array]) -> Callable[[], tuple[Any, ...]]:
        def allocate() -> tuple[Any, ...]:
            with self._cupy.cuda.Device(self._device):
                return tuple(self._cupy.empty(like.extents, _TYPE_NAMES[like.dtype]) for like in likes)

        return allocate

    def stream_getter(self) -> Callable[[], int]:
        return lambda: int(self._cupy.cuda.get_current_stream(self._device).ptr)

    def is_capturing(self) -> bool:
        return bool(self._cupy.cuda.get_current_stream(self._device).is_capturing())

    def download(self, array: Any) -> bytes:
        return bytes(self._cupy.from_dlpack(array).get().tobytes())

    def mark_written(self, array: Any) -> None:
        """CuPy keeps no count of writes."""


def _is_instance(array: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(array, getattr(sys.modules[module], name))


def framework_of(array: object, name: str, device: int) -> Framework:
    if _is_instance(array, "torch", "Tensor"):
        return _Torch(device)
    if _is_instance(array, "cupy", "ndarray"):
        return _CuPy(device)
    raise TypeError(f'"{name}" decides the stream and the allocator, so it must be a PyTorch or CuPy array')


def _export(array: Any) -> object:
    """A DLPack capsule. The kernel runs on the stream that made the array, so nothing needs to wait."""
    if _is_instance(array, "torch", "Tensor"):
        return sys.modules["torch"].utils.dlpack.to_dlpack(array)
    on_host = array.__dlpack_device__()[0] == 1
    return array.__dlpack__() if on_host else array.__dlpack__(stream=-1)


_native.set_exporter(_export)
