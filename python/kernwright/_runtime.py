"""The process's one runtime: its profile, whether it tunes, and how a shape resolves."""

import os
import threading
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _native
from ._nvrtc import offer_packaged_nvrtc

_ORIGINS = {1: "winner", 2: "untimed", 4: "neighbour", 8: "compiled"}
_FALLBACKS = 0xFFFFFFFE


@dataclass(frozen=True)
class Resolution:
    """What a call resolves to. `origin` is "winner", "untimed", "neighbour" or "compiled"."""

    key: str
    origin: str
    profile: str
    variant: str
    revision: str


class _State:
    def __init__(self) -> None:
        self.lock = threading.RLock()  # never held across a compile or a search
        self.search_lock = threading.RLock()  # one search at a time, or each would spoil the other's timings
        self.handle: object = None
        self.location: dict[str, str] = {}  # the variables that chose the database, so that tuning writes to the same
        self.profile = "default"
        self.tuners: dict[Any, int] = {}  # each open `with tuning()`, and its thread
        self.epoch = 0  # grows just after a shape may resolve to something else than before
        self.warned: set[tuple[str, str, str]] = set()

    def forget_other_threads(self) -> None:
        """They do not exist in the child of a fork, so they will never release a lock or leave `tuning()`."""
        self.lock, self.search_lock = threading.RLock(), threading.RLock()
        self.tuners = {entry: thread for entry, thread in self.tuners.items() if thread == threading.get_ident()}


state = _State()
os.register_at_fork(after_in_child=state.forget_other_threads)


def use_profile(name: str) -> None:
    """Sets the profile for the whole process. A key with no winner for it falls back to "default"."""
    if not isinstance(name, str) or not 0 < len(name.encode()) < 64 or min(name) < " " or "\x7f" in name:
        raise ValueError("a profile's name is 1 to 63 bytes of UTF-8, with no control characters")
    with state.lock:
        if name != state.profile:
            state.profile = name
            state.epoch += 1


def choose_again() -> None:
    """Makes the next call in each bucket look at the database again."""
    if state.handle is not None:
        _native.refresh(state.handle)
    with state.lock:
        state.epoch += 1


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


def _look_up(
    kernel: str, shape: str, device: int, profile: str, forbid: int, variant: str
) -> tuple[Resolution, object] | None:
    found = _native.resolve(handle(), os.fsencode(kernel), shape, profile, device, forbid, variant)
    if found is None:
        return None
    kernel_handle, revision, key, origin, profile, variant, passed_over = found
    if passed_over and (kernel, key, passed_over) not in state.warned:
        state.warned.add((kernel, key, passed_over))
        warnings.warn(f"kernwright passed over {passed_over}", RuntimeWarning, stacklevel=2)
    return Resolution(key, _ORIGINS[origin], profile, variant, revision), kernel_handle


def find_winner(kernel: str, shape: str, device: int, profile: str) -> Resolution | None:
    found = _look_up(kernel, shape, device, profile, _FALLBACKS, "")
    return found and found[0]


def resolve(kernel: str, shape: str, device: int, variant: str = "") -> tuple[Resolution, object]:
    """Also returns the loaded kernel's handle."""
    found = _look_up(kernel, shape, device, state.profile, 0, variant)
    assert found is not None  # while compiling is allowed, a miss raises
    return found
