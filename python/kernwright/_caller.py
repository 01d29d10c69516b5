"""Serves examples, and a reference's results, to the tuner's worker. tuner/worker/caller.h has the protocol."""

import json
import os
import secrets
import socket
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

from ._array import describe
from ._signature import Argument, Shape, spell
from ._tuner import Job

_PAUSE_SECONDS = 0.02  # between looks at whether the tuner has ended
_SIZE = struct.Struct("N")

Function = Callable[..., Any]
MakeInputs = Callable[[Shape], Mapping[str, Any]]


@dataclass(frozen=True)
class Example:
    """One call as it was written, without any outputs to write into."""

    values: dict[str, Any]
    positional_count: int

    def call(self, function: Function, changed: Mapping[str, Any]) -> Any:
        values = [(name, changed.get(name, value)) for name, value in self.values.items()]
        count = self.positional_count
        return function(*(value for _, value in values[:count]), **dict(values[count:]))


def _read(file: BinaryIO) -> bytearray:
    def exactly(size: int) -> bytearray:
        data = bytearray(size)
        if file.readinto(data) != size:  # type: ignore[attr-defined]
            raise ConnectionError
        return data

    return exactly(*_SIZE.unpack(exactly(_SIZE.size)))


class Caller:
    def __init__(self, job: Job, example: Example, reference: Function | None, inputs: MakeInputs | None) -> None:
        self._job, self._example, self._reference, self._inputs = job, example, reference, inputs
        self._scalars: dict[str, Any] = {}  # those that `inputs` changed in the workload that is being made
        self.failure: Exception | None = None
        self.timed_shape: Shape | None = None  # the first that is asked for; its free dimensions may be smaller
        self.address = f"kernwright-{secrets.token_hex(16)}"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind("\0" + self.address)
        self._listener.listen()
        self._listener.settimeout(_PAUSE_SECONDS)

    def close(self) -> None:
        self._listener.close()

    def answer_one(self) -> None:
        """Or none, after a short wait. A worker that is killed while it asks is the tuner's to report."""
        with (
            suppress(TimeoutError, ConnectionError),
            self._listener.accept()[0] as worker,
            worker.makefile("rb") as file,
        ):
            _, user, _ = struct.unpack("iII", worker.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            if user != os.geteuid():
                return
            question = json.loads(_read(file))
            shape, is_reference = question["shape"], question["ask"] == "reference"
            data = {arg.name: _read(file) for arg in self._read_by(shape) if is_reference and arg.role != "scalar"}
            for blob in self._answer(shape, data if is_reference else None):
                worker.sendall(_SIZE.pack(len(blob)))
                worker.sendall(blob)

    def _answer(self, shape: Shape, data: Mapping[str, bytearray] | None) -> list[bytes]:
        try:
            blobs = self._make_inputs(shape) if data is None else self._run_reference(shape, data)
        except Exception as error:
            too_large = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
            self.failure = None if too_large else error
            what = f"{'making the inputs' if data is None else 'the reference'} failed with {type(error).__name__}"
            message = f"{what}: {error}".replace("\0", " ").encode(errors="replace").decode()
            return [json.dumps({"error": message, "too_large": too_large}).encode()]
        return [json.dumps({"has_reference": self._reference is not None}).encode(), *blobs]

    def _present(self, shape: Shape) -> list[Argument]:
        return [arg for arg in self._job.signature.arguments.values() if not arg.optional or shape[arg.name]]

    def _read_by(self, shape: Shape) -> list[Argument]:
        return [arg for arg in self._present(shape) if arg.role != "output"]

    def _make_inputs(self, shape: Shape) -> list[bytes]:
        signature, arguments = self._job.signature, self._read_by(shape)
        self.timed_shape = self.timed_shape or shape
        is_own = all(shape[name] == self._job.shape[name] for name in signature.run_time)
        made = dict(self._inputs(dict(shape))) if self._inputs and not is_own else {}
        if strangers := made.keys() - {arg.name for arg in arguments}:
            raise ValueError(f'`inputs` gave "{min(strangers)}", which is no input of this call')
        self._scalars = {name: value for name, value in made.items() if signature.arguments[name].role == "scalar"}
        blobs = []
        for arg in arguments:
            value = made.get(arg.name, self._example.values.get(arg.name))
            if arg.role == "scalar":
                blobs.append(
                    struct.pack({"f": "d", "u": "Q"}.get(arg.dtype[0], "q"), arg.default if value is None else value)
                )
            elif value is None:  # it has no elements
                blobs += [bytes(8 * len(arg.extents)), b""]
            else:
                wanted = signature.describe(arg, shape)
                if arg.name in made:
                    self._check_extents(arg, value, shape)
                elif wanted.extents:
                    value = value[tuple(map(slice, wanted.extents))]
                extents = describe(arg.name, value).extents
                blobs += [struct.pack(f"{len(extents)}q", *extents), self._job.framework.download(value, wanted.dtype)]
        return blobs

    def _check_extents(self, arg: Argument, array: Any, shape: Shape) -> None:
        extents, wanted = describe(arg.name, array).extents, self._job.signature.describe(arg, shape).extents
        if extents != wanted:
            raise ValueError(f'"{arg.name}" has the shape {extents}; at {spell(shape)} it needs {wanted}')

    def _run_reference(self, shape: Shape, data: Mapping[str, bytearray]) -> list[bytes]:
        signature, framework = self._job.signature, self._job.framework
        arrays = {
            name: framework.upload(packed, signature.describe(signature.arguments[name], shape))
            for name, packed in data.items()
        }
        passed = {name: array for name, array in arrays.items() if self._example.values[name] is not None}
        sizes = {name: shape[name] for name in signature.run_time}
        assert self._reference is not None
        result = self._example.call(self._reference, sizes | self._scalars | passed)

        outputs = [output.name for output in signature.outputs(shape)]
        results = [] if not outputs else list(result) if isinstance(result, (tuple, list)) else [result]
        if len(results) != len(outputs):
            raise TypeError(f"it must return {', '.join(outputs)}, but gave {len(results)} values")
        arrays |= dict(zip(outputs, results))
        written = [arg for arg in self._present(shape) if arg.role in ("output", "inout")]
        for arg in written:
            self._check_extents(arg, arrays[arg.name], shape)
        return [framework.download(arrays[arg.name], signature.describe(arg, shape).dtype) for arg in written]
