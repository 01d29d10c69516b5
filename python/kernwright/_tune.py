"""`Kernel.tune` and `Kernel.check`: one key on a call's own arrays, against a Python function, and beside baselines."""

import math
import statistics
import time
import warnings
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

from . import _tuner
from ._array import common_device, describe
from ._caller import Caller, Example, Function, MakeInputs
from ._frameworks import framework_of
from ._runtime import state
from ._signature import Shape, Signature, spell_variant
from ._tuner import Job

# As tuner/worker/timing.c has them for an H100's L2.
_ROTATION_BYTES, _MOST_SETS, _LEAST_CALLS = 256 << 20, 128, 16
_SAMPLES, _FEWEST_SAMPLES, _MOST_US = 21, 3, 500_000
_INDEX_TYPES = ("i32", "i64", "u32", "u64")


@dataclass(frozen=True)
class Timing:
    """`name` is a finalist's variant, or a baseline's name."""

    name: str
    median_us: float
    spread_us: float


@dataclass(frozen=True)
class Tuning:
    """The result of `Kernel.tune`. It prints as a table."""

    kernel: str
    key: str
    device: str
    winner: Timing
    finalists: tuple[Timing, ...]
    baselines: tuple[Timing, ...]

    def __str__(self) -> str:
        rows = [("winner" if timing.name == self.winner.name else "", timing) for timing in self.finalists]
        rows = (rows or [("winner", self.winner)]) + [("baseline", timing) for timing in self.baselines]
        lines = [f"{self.kernel} {self.key} on {self.device}", f"{'time (us)':>19}{'spread':>8}{'/ winner':>10}"]
        for label, timing in sorted(rows, key=lambda row: row[1].median_us):
            ratio = timing.median_us / self.winner.median_us
            lines.append(f"{label:<9}{timing.median_us:10.2f}{timing.spread_us:8.2f}{ratio:10.2f}  {timing.name}")
        return "\n".join(lines)


def _read_call(
    source: str, signature: Signature, values: dict[str, Any], positional_count: int
) -> tuple[Job, Example, dict[str, Any]]:
    """Also gives the arrays that the call reads."""
    shape, arrays, _ = signature.infer_call(list(values), tuple(values.values()), describe)
    device, first = common_device(arrays), next(iter(arrays))
    job = Job(source, signature, shape, state.profile, device, framework_of(values[first], first, device))
    outputs = {name for name, arg in signature.arguments.items() if arg.role == "output"}
    example = Example({name: value for name, value in values.items() if name not in outputs}, positional_count)
    return job, example, {name: values[name] for name in arrays if name not in outputs}


def _refuse_unknown_indices(job: Job, arrays: Mapping[str, Any]) -> None:
    """Cut or repeated, they could point outside an array, and a reference would take this process down with it."""
    signature = job.signature
    for arg in (signature.arguments[name] for name in arrays):
        is_index = (
            arg.role == "input" and signature.describe(arg, job.shape).dtype in _INDEX_TYPES and not arg.points_into
        )
        if is_index and signature.run_time and not signature.has_generators:
            raise TypeError(
                f'finalists are checked at other sizes too, where the example of "{arg.name}" may not be valid; pass '
                f'inputs=lambda shape: {{"{arg.name}": ...}}, or inputs=lambda shape: {{}} if it can be cut or repeated'
            )


def _refuse_other_size(job: Job, timed_shape: Shape) -> None:
    """A smaller cache is the same work."""
    for arg in job.signature.arguments.values():
        if not arg.shared and job.signature.describe(arg, timed_shape) != job.signature.describe(arg, job.shape):
            raise ValueError(f'for want of memory, the variants had a smaller "{arg.name}"')


def _time_baseline(
    job: Job, example: Example, arrays: Mapping[str, Any], call_bytes: float, function: Function
) -> tuple[float, float]:
    """As the tuner times a variant: each call takes the next of enough sets of inputs to turn L2 over."""
    rotated = {name: array for name, array in arrays.items() if not _is_left_alone(job.signature, name)}
    set_bytes = max(1, call_bytes, sum(array.nbytes for array in rotated.values()))
    set_count = max(2, min(_MOST_SETS, math.ceil(_ROTATION_BYTES / set_bytes)))
    sets = [{name: job.framework.copy(array) for name, array in rotated.items()} for _ in range(set_count)]
    turns = math.ceil(_LEAST_CALLS / set_count) if set_bytes < _ROTATION_BYTES else 1
    calls = [partial(example.call, function, changed) for changed in sets] * turns
    sample = job.framework.stopwatch(calls)
    samples: list[float] = []
    while len(samples) < _FEWEST_SAMPLES or (len(samples) < _SAMPLES and sum(samples) < _MOST_US):
        samples.append(sample())
        time.sleep(2e-6 * min(samples[-1], _MOST_US / _SAMPLES))  # without rests, the GPU lowers its clock
    low, median, high = statistics.quantiles([us / len(calls) for us in samples], method="inclusive")
    return median, high - low


def _is_left_alone(signature: Signature, name: str) -> bool:
    return signature.arguments[name].shared and signature.arguments[name].role == "input"


def _name_baselines(baseline: Function | Mapping[str, Function] | None) -> Mapping[str, Function]:
    if baseline is None or isinstance(baseline, Mapping):
        return baseline or {}
    return {getattr(baseline, "__name__", type(baseline).__name__): baseline}


def _timing(finalist: Mapping[str, Any]) -> Timing:
    variant = dict(sorted(finalist["variant"].items()))  # as a winner's Resolution has it
    return Timing(spell_variant(variant), finalist["median_us"], finalist["spread_us"])


def _vet_call(
    job: Job,
    arrays: Mapping[str, Any],
    reference: Function | None,
    inputs: MakeInputs | None,
    baselines: Mapping[str, Function],
) -> list[_tuner.Batch]:
    """Returns the inputs that point into a cache, which the tuner takes as files."""
    for name, function in {"reference": reference, "inputs": inputs, **baselines}.items():
        if function is not None and not callable(function):
            raise TypeError(f"{name} must be a function, not {function!r}")
    if inputs is None:
        _refuse_unknown_indices(job, arrays)
    pointers = {name: array for name, array in arrays.items() if job.signature.arguments[name].points_into}
    return [_tuner.record(job, pointers)]


def check(
    source: str,
    signature: Signature,
    values: dict[str, Any],
    positional_count: int,
    reference: Function | None,
    inputs: MakeInputs | None,
    options: list[str],
) -> None:
    job, example, arrays = _read_call(source, signature, values, positional_count)
    batches = _vet_call(job, arrays, reference, inputs, {})
    with state.search_lock, closing(Caller(job, example, reference, inputs)) as caller:
        _tuner.check(job, batches, options, caller)


def tune(
    source: str,
    signature: Signature,
    values: dict[str, Any],
    positional_count: int,
    reference: Function | None,
    baseline: Function | Mapping[str, Function] | None,
    inputs: MakeInputs | None,
    options: list[str],
) -> Tuning:
    job, example, arrays = _read_call(source, signature, values, positional_count)
    baselines = _name_baselines(baseline)
    batches = _vet_call(job, arrays, reference, inputs, baselines)
    timings = []
    with state.search_lock, closing(Caller(job, example, reference, inputs)) as caller:
        result = _tuner.run(job, batches, options, caller)
        call_bytes = 1e3 * result["gb_per_s"] * result["median_us"]
        for name, function in baselines.items():
            try:
                _refuse_other_size(job, caller.timed_shape or job.shape)
                timings.append(Timing(name, *_time_baseline(job, example, arrays, call_bytes, function)))
            except Exception as error:
                warnings.warn(f"the baseline {name} could not be timed: {error}", RuntimeWarning, stacklevel=3)
    finalists = tuple(map(_timing, result["finalists"]))
    return Tuning(result["kernel"], result["key"], result["device"], _timing(result), finalists, tuple(timings))
