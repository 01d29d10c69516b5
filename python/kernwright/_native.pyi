from collections.abc import Callable
from typing import Any

from ._layout import Recipe
from ._runtime import Resolution

version: str

class Error(RuntimeError): ...

def open_runtime() -> object: ...
def signature(runtime: object, kernel: bytes, /) -> str: ...

# (kernel, revision, key, origin, profile, variant, passed_over); None when only forbidden origins would do.
def resolve(
    runtime: object, kernel: bytes, shape: str, profile: str, device: int, forbid: int, variant: str, /
) -> tuple[object, str, str, int, str, str, str] | None: ...
def prepare(runtime: object, kernel: bytes, shapes: str, profile: str, device: int, /) -> None: ...
def refresh(runtime: object, /) -> None: ...

# Runs a call, and returns its outputs. `kinds` has a byte for each value. `learn` is given the values when their
# layout is not among `layouts`, or they do not fit it. A layout forgets its buckets' kernels when the epoch changes.
def run(
    layouts: dict[bytes, object],
    kinds: bytes,
    learn: Callable[[tuple[Any, ...]], Recipe],
    values: tuple[object, ...],
    epoch: int,
    /,
) -> Any: ...

# Resolves the same call afresh, for later calls too, and launches nothing.
def rehearse(
    layouts: dict[bytes, object],
    kinds: bytes,
    learn: Callable[[tuple[Any, ...]], Recipe],
    values: tuple[object, ...],
    epoch: int,
    /,
) -> Resolution: ...

# Whether no probe is true, and each value is None, a number, a string, or just one of `types` with a false `flag`.
def is_plain(
    values: tuple[object, ...], types: tuple[type, ...], flag: str | None, probes: tuple[Callable[[], object], ...], /
) -> bool: ...

# DLPack's (device type, device, type code, bits, extents).
def describe(array: object, /) -> tuple[int, int, int, int, tuple[int, ...]]: ...

# For arrays whose type has no exchange table. `export` gives a DLPack capsule, or one and a type code to read it as.
def set_exporter(export: Callable[[object], object], /) -> None: ...

# The GPU of this thread's current context, if it has one.
def context_device() -> int | None: ...

# Holds the object for as long as the graph that the stream is capturing, or one made from it, can run.
def keep_for_graph(stream: int, kept: object, /) -> None: ...
