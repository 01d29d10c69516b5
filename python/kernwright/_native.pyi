from collections.abc import Callable
from typing import Any

version: str

class Error(RuntimeError): ...

def open_runtime() -> object: ...
def signature(runtime: object, kernel: bytes, /) -> str: ...

# (kernel, revision, key, origin, profile, variant, passed_over); None when only forbidden origins would do.
def resolve(
    runtime: object, kernel: bytes, shape: str, profile: str, device: int, forbid: int, /
) -> tuple[object, str, str, int, str, str, str] | None: ...

# Each entry is (name, kw_arg_kind, position or -1, strides or a dimension's value). Positions count the call's values,
# and then what it allocates. `finish` is given the workspace's bytes. It returns a function that allocates the missing
# outputs and then any workspace, one that gives the stream, and one that picks the results from all positions.
def prepare(
    kernel: object,
    entries: tuple[tuple[str, int, int, tuple[int, ...]], ...],
    epoch: int,
    finish: Callable[[int], tuple[Callable[[], tuple[Any, ...]], Callable[[], int], Callable[[tuple[Any, ...]], Any]]],
    /,
) -> object: ...

# Runs the call that was prepared for the values' layout in this epoch. Gives NotImplemented when there is none.
def run(prepared: dict[bytes, object], kinds: bytes, values: tuple[object, ...], epoch: int, /) -> Any: ...

# Whether no probe is true, and each value is None, a number, a string, or just one of `types` with a false `flag`.
def is_plain(
    values: tuple[object, ...], types: tuple[type, ...], flag: str | None, probes: tuple[Callable[[], object], ...], /
) -> bool: ...
def layout(kinds: bytes, values: tuple[object, ...], /) -> bytes: ...
def set_exporter(export: Callable[[object], object], /) -> None: ...
