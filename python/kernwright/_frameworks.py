"""What differs between PyTorch and CuPy: allocating, streams, copying, and timing. Neither is imported here."""

import ctypes
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

from . import _native
from ._array import FLOAT8_CODES, Array

_TYPE_NAMES = {
    "f64": "float64",
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e8m0": "float8_e8m0fnu",
    "i64": "int64",
    "i32": "int32",
    "i16": "int16",
    "i8": "int8",
    "u64": "uint64",
    "u32": "uint32",
    "u16": "uint16",
    "u8": "uint8",
    "bool": "bool",
}


# Makes a contiguous array from its extents, its strides and its type.
Allocate = Callable[[tuple[int, ...], tuple[int, ...], Any], Any]
# Is given a call's values, and its workspace or None.
AfterLaunch = Callable[[tuple[Any, ...], Any], None]


class Framework(Protocol):
    """For one device, and the context that was current when it was made."""

    def dtype(self, name: str) -> Any: ...
    def allocator(self) -> Callable[[], Allocate]: ...
    def stream_getter(self) -> Callable[[], int]: ...
    def after_launch(self, written: list[int]) -> AfterLaunch | None: ...
    def is_capturing(self) -> bool: ...
    def download(self, array: Any, dtype: str | None = None) -> bytes: ...
    def upload(self, data: bytearray, like: Array) -> Any: ...
    def copy(self, array: Any) -> Any: ...

    def release_cache_below(self, free_bytes: int) -> None:
        """Gives the allocator's unused memory back to the driver, if the GPU has less than this free."""

    def stopwatch(self, calls: Sequence[Callable[[], object]]) -> Callable[[], float]:
        """Gives a function that runs all the calls twice, and returns the GPU's microseconds for the second time."""


def torch_dtype(name: str) -> Any:
    return getattr(sys.modules["torch"], _TYPE_NAMES[name])


def torch_type_name(dtype: Any) -> str:
    long_name = str(dtype).removeprefix("torch.")
    return next((short for short, long in _TYPE_NAMES.items() if long == long_name), long_name)


class _Torch:
    def __init__(self, device: int) -> None:
        self._torch: Any = sys.modules["torch"]
        self._device = device

    def dtype(self, name: str) -> Any:
        return torch_dtype(name)

    def allocator(self) -> Callable[[], Allocate]:
        torch, device = self._torch, self._device

        def plain(extents: tuple[int, ...], _: tuple[int, ...], dtype: Any) -> Any:
            return torch.empty(extents, dtype=dtype, device=f"cuda:{device}")

        try:  # what torch.compile's own code allocates with: quicker, but for the current device only
            quick, current_device = torch._C._dynamo.guards._empty_strided_cuda, torch._C._cuda_getDevice
        except AttributeError:
            return lambda: plain
        return lambda: quick if current_device() == device else plain

    def stream_getter(self) -> Callable[[], int]:
        return partial(self._torch._C._cuda_getCurrentRawStream, self._device)

    def after_launch(self, written: list[int]) -> AfterLaunch | None:
        """Autograd counts writes. The workspace needs nothing, since PyTorch gives a graph its own pool of memory."""
        torch = self._torch

        def count_writes(values: tuple[Any, ...], _: Any) -> None:
            for position in written:
                array = values[position]
                if isinstance(array, torch.Tensor) and not array.is_inference():
                    torch.autograd.graph.increment_version(array)

        return count_writes if written else None

    def is_capturing(self) -> bool:
        with self._torch.cuda.device(self._device):
            return bool(self._torch.cuda.is_current_stream_capturing())

    def _tensor(self, array: Any) -> Any:
        return array.detach() if isinstance(array, self._torch.Tensor) else self._torch.from_dlpack(array)

    def download(self, array: Any, dtype: str | None = None) -> bytes:
        tensor = self._tensor(array)
        host = (tensor.to(torch_dtype(dtype)) if dtype else tensor).cpu().contiguous()
        return bytes((ctypes.c_char * host.nbytes).from_address(host.data_ptr()))

    def upload(self, data: bytearray, like: Array) -> Any:
        torch, dtype, device = self._torch, torch_dtype(like.dtype), f"cuda:{self._device}"
        if not data:
            return torch.empty(like.extents, dtype=dtype, device=device)
        return torch.frombuffer(data, dtype=dtype).to(device).view(like.extents)

    def copy(self, array: Any) -> Any:
        return self._tensor(array).clone()

    def release_cache_below(self, free_bytes: int) -> None:
        if self._torch.cuda.mem_get_info(self._device)[0] < free_bytes:
            self._torch.cuda.empty_cache()

    def _waits_for_gpu(self, call: Callable[[], object]) -> bool:
        """Asked first, since a capture that fails leaves PyTorch's streams and random numbers unusable."""
        cuda, mode = self._torch.cuda, self._torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            cuda.set_sync_debug_mode("warn")
            try:
                call()
            finally:
                cuda.set_sync_debug_mode(mode)
        return any("called a synchronizing" in str(warning.message) for warning in warned)

    def stopwatch(self, calls: Sequence[Callable[[], object]]) -> Callable[[], float]:
        cuda, graph = self._torch.cuda, None

        def run_all() -> list[object]:
            with self._torch.no_grad():
                return [call() for call in calls]  # held, so that each call writes to memory of its own

        with cuda.device(self._device), cuda.stream(cuda.current_stream()):
            run_all()  # it may compile, or start a library
            if not self._waits_for_gpu(run_all):
                graph = cuda.CUDAGraph()
                with cuda.graph(graph, stream=cuda.Stream(), capture_error_mode="thread_local"):
                    run_all()
        replay = graph.replay if graph else run_all

        def sample() -> float:
            with cuda.device(self._device):
                start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
                for event in (start, end):
                    replay()
                    event.record()
                end.synchronize()
            return 1e3 * float(start.elapsed_time(end))

        return sample


class _CuPy:
    def __init__(self, device: int) -> None:
        self._cupy: Any = sys.modules["cupy"]
        self._device = device

    def dtype(self, name: str) -> Any:
        return _TYPE_NAMES[name]

    def allocator(self) -> Callable[[], Allocate]:
        cupy, device = self._cupy, self._device

        def here(extents: tuple[int, ...], _: tuple[int, ...], dtype: Any) -> Any:
            return cupy.empty(extents, dtype)

        def elsewhere(extents: tuple[int, ...], _: tuple[int, ...], dtype: Any) -> Any:
            with cupy.cuda.Device(device):
                return cupy.empty(extents, dtype)

        # Selecting a device makes its primary context current, which would displace the caller's own.
        allocate = here if _native.context_device() == device else elsewhere
        return lambda: allocate

    def stream_getter(self) -> Callable[[], int]:
        return lambda: int(self._cupy.cuda.get_current_stream(self._device).ptr)

    def after_launch(self, written: list[int]) -> AfterLaunch | None:
        """CuPy's pool knows nothing of graphs, and would lend a captured workspace to the next array."""

        def keep_workspace(_: tuple[Any, ...], workspace: Any) -> None:
            if workspace is not None and self.is_capturing():
                _native.keep_for_graph(self._cupy.cuda.get_current_stream(self._device).ptr, workspace)

        return keep_workspace

    def is_capturing(self) -> bool:
        return bool(self._cupy.cuda.get_current_stream(self._device).is_capturing())

    def download(self, array: Any, dtype: str | None = None) -> bytes:
        host = self._cupy.from_dlpack(array).get()
        return bytes((host.astype(self.dtype(dtype), copy=False) if dtype else host).tobytes())

    def upload(self, data: bytearray, like: Array) -> Any:
        with self._cupy.cuda.Device(self._device):
            return self._cupy.asarray(memoryview(data)).view(self.dtype(like.dtype)).reshape(like.extents)

    def copy(self, array: Any) -> Any:
        return self._cupy.from_dlpack(array).copy()

    def release_cache_below(self, free_bytes: int) -> None:
        if self._cupy.cuda.Device(self._device).mem_info[0] < free_bytes:
            with self._cupy.cuda.Device(self._device):
                self._cupy.get_default_memory_pool().free_all_blocks()

    def stopwatch(self, calls: Sequence[Callable[[], object]]) -> Callable[[], float]:
        """With their launches, since CuPy cannot capture its libraries' calls in a graph."""
        cuda = self._cupy.cuda

        def sample() -> float:
            with cuda.Device(self._device):
                start, end = cuda.Event(), cuda.Event()
                for event in (start, end):
                    for call in calls:
                        call()
                    event.record()
                end.synchronize()
            return 1e3 * float(cuda.get_elapsed_time(start, end))

        return sample


def _is_instance(array: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(array, getattr(sys.modules[module], name))


def framework_of(array: object, name: str, device: int) -> Framework:
    if _is_instance(array, "torch", "Tensor"):
        return _Torch(device)
    if _is_instance(array, "cupy", "ndarray"):
        return _CuPy(device)
    raise TypeError(f'"{name}" decides the stream and the allocator, so it must be a PyTorch or CuPy array')


def _export_tensor(tensor: Any) -> object:
    """PyTorch's DLPack had no float8 until 2.10, so those types go as bytes, beside their own code."""
    torch = sys.modules["torch"]
    if tensor.itemsize == 1 and (code := FLOAT8_CODES.get(str(tensor.dtype).removeprefix("torch."))):
        return torch.utils.dlpack.to_dlpack(tensor.view(torch.uint8)), code
    return torch.utils.dlpack.to_dlpack(tensor)


def _export(array: Any) -> object:
    """A DLPack capsule. The kernel runs on the stream that made the array, so nothing needs to wait."""
    if _is_instance(array, "torch", "Tensor"):
        return _export_tensor(array)
    on_host = array.__dlpack_device__()[0] == 1
    return array.__dlpack__() if on_host else array.__dlpack__(stream=-1)


_native.set_exporter(_export)
