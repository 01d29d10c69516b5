"""Tuning from Python: `autotune` runs in another process, which leaves nothing behind however this one ends."""

import json
import os
import struct
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import IO

from . import _native, _runtime
from ._array import Array
from ._command import AUTOTUNE
from ._runtime import state

Inputs = Mapping[str, tuple[Array, bytes]]


@contextmanager
def tuning() -> Iterator[None]:
    """Inside it, on every thread, a key with no winner for its device and the profile is tuned before it runs."""
    entry = object()
    state.tuners[entry] = threading.get_ident()
    try:
        _runtime.choose_again()
        yield
    finally:
        state.tuners.pop(entry, None)


def _write_npy(file: IO[bytes], array: Array, data: bytes) -> None:
    header = repr({"descr": f"<i{int(array.dtype[1:]) // 8}", "fortran_order": False, "shape": array.extents}) + "\n"
    file.write(b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode())
    file.write(data)
    file.flush()


def _run_tuner(kernel: str, shape: str, device: int, inputs: Inputs) -> None:
    """Its files have no names, so none can stay. Its answer comes in a file too: a fork could hold a pipe open."""
    words = [str(AUTOTUNE), "--json", "--require-gpu", f"--shape={shape}", f"--profile={state.profile}"]
    words.append(f"--device={device}")
    with ExitStack() as stack:
        answer = stack.enter_context(tempfile.TemporaryFile())
        descriptors = []
        for name, (array, data) in inputs.items():
            file = stack.enter_context(tempfile.TemporaryFile())
            _write_npy(file, array, data)
            descriptors.append(file.fileno())
            words.append(f"--input={name}=/proc/self/fd/{file.fileno()}")
        status = subprocess.call(  # standard error is left alone, so that progress stays visible
            [*words, "--", kernel],
            stdout=answer,
            pass_fds=descriptors,
            env=os.environ | state.location | {"KERNWRIGHT_PARENT": str(os.getpid())},  # it dies with this process
        )
        answer.seek(0)
        text = answer.read()
    if status != 0:
        reason = json.loads(text)["error"] if status in (1, 2) and text else f"autotune ended with status {status}"
        raise _native.Error(f"tuning {kernel} for {shape} failed: {reason}")


def tune_if_needed(
    kernel: str, default_profile: str, shape: str, device: int, read_inputs: Callable[[], Inputs]
) -> None:
    def is_tuned() -> bool:
        winner = _runtime.find_winner(kernel, shape, device)
        return winner is not None and state.profile in (winner.profile, default_profile)

    if is_tuned():  # without waiting for another thread's search
        return
    with state.search_lock:
        if not is_tuned():
            _run_tuner(kernel, shape, device, read_inputs())
            _runtime.choose_again()
