"""Runs `autotune` in another process, which leaves nothing behind however this one ends."""

import json
import os
import struct
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any

from . import _native, _runtime
from ._array import Array, describe
from ._command import AUTOTUNE
from ._frameworks import Framework
from ._runtime import state
from ._signature import Shape, Signature, spell

if TYPE_CHECKING:
    from ._caller import Caller

_ROOMY_BYTES = 4 << 30  # for the worker's context, and twice the most that a guest's tensors take

# A copy of each steering input of one call.
Batch = Mapping[str, tuple[Array, bytes]]


@dataclass(frozen=True)
class Job:
    """A kernel at one call's shape."""

    source: str
    signature: Signature
    shape: Shape
    profile: str
    device: int
    framework: Framework


def record(job: Job, arrays: Mapping[str, Any]) -> Batch:
    return {name: (describe(name, array), job.framework.download(array)) for name, array in arrays.items()}


def _write_npy(file: IO[bytes], array: Array, data: bytes) -> None:
    header = repr({"descr": f"<i{int(array.dtype[1:]) // 8}", "fortran_order": False, "shape": array.extents}) + "\n"
    file.write(b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode())
    file.write(data)
    file.flush()


def _run(words: list[str], kernel: str, batches: Sequence[Batch], caller: "Caller | None") -> tuple[int, bytes]:
    """Its files have no names, so none can stay. Its answer comes in a file too: a fork could hold a pipe open."""
    env = os.environ | state.location | {"KERNWRIGHT_PARENT": str(os.getpid())}  # it dies with this process
    env.pop("KERNWRIGHT_CALLER", None)
    if caller:
        env["KERNWRIGHT_CALLER"] = caller.address
    with ExitStack() as stack:
        answer = stack.enter_context(tempfile.TemporaryFile())
        descriptors = []
        for batch in batches:
            for name, (array, data) in batch.items():
                file = stack.enter_context(tempfile.TemporaryFile())
                _write_npy(file, array, data)
                descriptors.append(file.fileno())
                words = [*words, f"--input={name}=/proc/self/fd/{file.fileno()}"]
        # Standard error is left alone, so that progress stays visible.
        tuner = subprocess.Popen([AUTOTUNE, *words, "--", kernel], stdout=answer, pass_fds=descriptors, env=env)
        stack.enter_context(tuner)
        stack.callback(tuner.kill)
        while caller and tuner.poll() is None:
            caller.answer_one()
        status = tuner.wait()
        answer.seek(0)
        return status, answer.read()


def _ask(job: Job, doing: str, words: Sequence[str], batches: Sequence[Batch], caller: "Caller | None") -> Any:
    """Returns the command's JSON."""
    shape = spell(job.shape)
    words = [*words, "--json", "--guest", f"--shape={shape}", f"--profile={job.profile}", f"--device={job.device}"]
    with suppress(Exception):  # the tuner may well manage without
        job.framework.release_cache_below(_ROOMY_BYTES)
    status, text = _run(words, job.source, batches, caller)
    if status == 0:
        return json.loads(text)
    answer: Any = json.loads(text) if status in (1, 2) and text else {"error": f"autotune ended with status {status}"}
    faults = "".join(f"\n{case['case']}: {fault}" for case in answer.get("cases", ()) for fault in case["faults"])
    message = f"{doing} {job.source} for {shape} failed: {answer['error']}{faults}"
    raise _native.Error(message) from (caller.failure if caller else None)


def run(job: Job, batches: Sequence[Batch], options: Sequence[str] = (), caller: "Caller | None" = None) -> Any:
    """Tunes, and returns the command's JSON for the key. Later calls see its winner."""
    try:
        return _ask(job, "tuning", ["--require-gpu", *options], batches, caller)[0]
    finally:
        _runtime.choose_again()  # even a search that fails may have refuted what is loaded


def check(job: Job, batches: Sequence[Batch], options: Sequence[str], caller: "Caller") -> None:
    _ask(job, "checking", ["check", *options], batches, caller)
