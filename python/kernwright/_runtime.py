"""The process's one runtime: its profile, whether it tunes, and how a shape resolves."""

import json
import os
import struct
import subprocess
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from . import _native
from ._command import AUTOTUNE
from ._layout import Array
from ._nvrtc import offer_packaged_nvrtc

_ORIGINS = {1: "winner", 2: "untimed", 4: "neighbour", 8: "compiled"}
_FALLBACKS = 0xFFFFFFFE

Inputs = Mapping[str, tuple[Array, bytes]]


@dataclass(frozen=True)
class Resolution:
    """What a call resolves to. `origin` is "winner", "untimed", "neighbour" or "compiled"."""

    key: str
    origin: str
    profile: str
    variant: str
    revision: str
    _handle: object = field(repr=False, compare=False)


class _State:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.handle: object = None
        self.location: dict[str, str] = {}  # the variables that chose the database, so that tuning writes to the same
        self.profile = "default"
        self.tuning_depth = 0
        self.epoch = 0  # grows whenever a shape may resolve to something else than before


state = _State()


def use_profile(name: str) -> None:
    """Sets the profile for the whole process. A key with no winner for it falls back to "default"."""
    if not isinstance(name, str) or not 0 < len(name.encode()) < 64 or min(name) < " " or "\x7f" in name:
        raise ValueError("a profile's name is 1 to 63 bytes of UTF-8, with no control characters")
    with state.lock:
        state.epoch += name != state.profile
        state.profile = name


@contextmanager
def tuning() -> Iterator[None]:
    """Inside it, on every thread, a key with no winner for its device and the profile is tuned before it runs."""
    with state.lock:
        state.tuning_depth += 1
        state.epoch += 1
    try:
        yield
    finally:
        with state.lock:
            state.tuning_depth -= 1


def handle() -> object:
    if state.handle is None:
        with state.lock:
            if state.handle is None:
                offer_packaged_nvrtc()
                named = os.environ.get("KERNWRIGHT_DB", "")
                state.location = {name: os.environ.get(name, "") for name in ("XDG_CACHE_HOME", "HOME")}
                state.location["KERNWRIGHT_DB"] = named and str(Path(named).absolute())
                state.handle = _native.open_runtime()
    return state.handle


def _look_up(kernel: str, shape: str, device: int, forbid: int) -> Resolution | None:
    found = _native.resolve(handle(), os.fsencode(kernel), shape, state.profile, device, forbid)
    if found is None:
        return None
    kernel_handle, revision, key, origin, profile, variant, passed_over = found
    if passed_over:
        warnings.warn(f"kernwright passed over {passed_over}", RuntimeWarning, stacklevel=2)
    return Resolution(key, _ORIGINS[origin], profile, variant, revision, kernel_handle)


def resolve(kernel: str, shape: str, device: int) -> Resolution:
    found = _look_up(kernel, shape, device, 0)
    assert found is not None  # while compiling is allowed, a miss raises
    return found


def _write_npy(path: Path, array: Array, data: bytes) -> None:
    header = repr({"descr": f"<i{int(array.dtype[1:]) // 8}", "fortran_order": False, "shape": array.extents}) + "\n"
    path.write_bytes(b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + data)


def _run_tuner(kernel: str, shape: str, device: int, inputs: Inputs) -> None:
    words = [str(AUTOTUNE), "--json", "--require-gpu", f"--shape={shape}", f"--profile={state.profile}"]
    words.append(f"--device={device}")
    with tempfile.TemporaryDirectory(prefix="kernwright-") as folder:
        for name, (array, data) in inputs.items():
            _write_npy(Path(folder, f"{name}.npy"), array, data)
            words.append(f"--input={name}={folder}/{name}.npy")
        done = subprocess.run(  # standard error is left alone, so that progress stays visible
            [*words, "--", kernel], stdout=subprocess.PIPE, env=os.environ | state.location, check=False
        )
    if done.returncode != 0:
        has_message = done.returncode in (1, 2) and done.stdout
        reason = json.loads(done.stdout)["error"] if has_message else f"autotune ended with status {done.returncode}"
        raise _native.Error(f"tuning {kernel} for {shape} failed: {reason}")


def tune_if_needed(
    kernel: str, default_profile: str, shape: str, device: int, read_inputs: Callable[[], Inputs]
) -> None:
    with state.lock:  # one search at a time, or each would spoil the other's timings
        winner = _look_up(kernel, shape, device, _FALLBACKS)
        if winner is None or state.profile not in (winner.profile, default_profile):
            _run_tuner(kernel, shape, device, read_inputs())
            state.epoch += 1
