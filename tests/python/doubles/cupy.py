"""Enough of CuPy for the stand-in driver, whose GPU memory is the host's: NumPy arrays that claim to be on a GPU."""

import contextlib
import ctypes
from types import SimpleNamespace

import numpy

_pointer = ctypes.pythonapi.PyCapsule_GetPointer
_pointer.restype, _pointer.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
_CUDA, _DEVICE_OFFSET = 2, 8
_driver = ctypes.CDLL("libcuda.so.1")


class ndarray:
    def __init__(self, host, device=0):
        self.host, self.device = host, device

    def __getitem__(self, index):
        return ndarray(self.host[index], self.device)

    def __dlpack_device__(self):
        return _CUDA, self.device

    def __dlpack__(self, *, stream):
        capsule = self.host.__dlpack__()
        (ctypes.c_int32 * 2).from_address(_pointer(capsule, b"dltensor") + _DEVICE_OFFSET)[:] = _CUDA, self.device
        return capsule

    def get(self):
        return self.host.copy()

    def copy(self):
        return ndarray(self.get(), self.device)

    def view(self, dtype):
        return ndarray(self.host.view(dtype), self.device)

    def reshape(self, shape):
        return ndarray(self.host.reshape(shape), self.device)

    def __iadd__(self, number):
        self.host += number
        return self

    @property
    def nbytes(self):
        return self.host.nbytes


def empty(shape, dtype):
    return ndarray(numpy.full(shape, 255).astype(dtype))


def asarray(host):
    return ndarray(numpy.array(host))


def from_dlpack(array):
    return array


class ExternalStream:
    def __init__(self, ptr):
        self.ptr, self.capturing = ptr, False

    def __enter__(self):
        _streams.append(self)

    def __exit__(self, *_):
        _streams.pop()

    def is_capturing(self):
        status = ctypes.c_int()
        _driver.cuStreamIsCapturing(ctypes.c_void_p(self.ptr), ctypes.byref(status))
        return self.capturing or status.value != 0


class Event:
    """On the stand-in's clock, which only its launches move."""

    def __init__(self):
        self.handle = ctypes.c_void_p()
        _driver.cuEventCreate(ctypes.byref(self.handle), 0)

    def record(self):
        _driver.cuEventRecord(self.handle, None)

    def synchronize(self):
        pass


def _elapsed_ms(start, end):
    ms = ctypes.c_float()
    (getattr(_driver, "cuEventElapsedTime_v2", None) or _driver.cuEventElapsedTime)(
        ctypes.byref(ms), start.handle, end.handle
    )
    return ms.value


_streams = [ExternalStream(0)]
cuda = SimpleNamespace(
    Device=lambda _: contextlib.nullcontext(),
    Event=Event,
    get_elapsed_time=_elapsed_ms,
    ExternalStream=ExternalStream,
    get_current_stream=lambda _=None: _streams[-1],
)
