"""`with kernwright.tuning():`, which tunes the keys of a running program's own calls, and never stops it."""

import random
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from . import _runtime, _tuner
from ._runtime import Resolution, state
from ._signature import spell
from ._tuner import Batch, Job

_MOST_BATCHES = 64  # KW_MAX_BATCHES


@dataclass
class _Untuned:
    """A key that runs its fallback until the block ends: it could not be tuned, or its calls are being recorded."""

    job: Job  # with the greatest sizes of any call
    least: tuple[int, ...]
    most: tuple[int, ...]
    has_failed: bool
    calls: int = 0
    sample: dict[int, Batch] = field(default_factory=dict)

    def holds(self, job: Job) -> bool:
        run_time = job.signature.run_time
        same_sizes = job.shape | {name: self.job.shape[name] for name in run_time}
        return _identity(replace(job, shape=same_sizes)) == _identity(self.job) and all(
            least <= job.shape[name] <= most for name, least, most in zip(run_time, self.least, self.most)
        )


def _identity(job: Job) -> tuple[object, ...]:
    return job.source, job.shape, job.profile, job.device


def _find_winner(job: Job) -> Resolution | None:
    winner = _runtime.find_winner(job.source, spell(job.shape), job.device, job.profile)
    return winner if winner and job.profile in (winner.profile, job.signature.default_profile) else None


def _warn(job: Job, error: Exception) -> None:
    warnings.warn(f"kernwright runs {job.signature.name} untuned: {error}", RuntimeWarning, stacklevel=2)


def _tune(job: Job, read_batches: Callable[[], list[Batch]]) -> Resolution | None:
    """The winner; or None, after a warning."""
    try:
        with state.search_lock:
            if not _find_winner(job):
                _tuner.run(job, read_batches())
    except Exception as error:
        _warn(job, error)
        return None
    return _find_winner(job)


class Block:
    """One open `with tuning():`."""

    def __init__(self, batches: int) -> None:
        self._batches = batches
        self._untuned: list[_Untuned] = []
        self._random = random.Random(0)

    def resolve(self, job: Job, steering: Mapping[str, Any]) -> tuple[Resolution, object, bool]:
        """The kernel for a call, tuned first if it is time, and whether later calls in its bucket may skip asking."""
        shape = spell(job.shape)
        untuned = next((known for known in self._untuned if known.holds(job)), None)
        winner = None if untuned and not untuned.has_failed else _find_winner(job)
        should_record = self._batches > 1 and bool(steering)
        if not winner and not untuned and not should_record:
            winner = _tune(job, lambda: [_tuner.record(job, steering)])

        resolution, handle = _runtime.resolve(job.source, shape, job.device)
        if winner and winner != resolution:  # another process has tuned the key since this one chose a fallback
            _runtime.choose_again()
            resolution, handle = _runtime.resolve(job.source, shape, job.device)
        if not winner and not untuned:
            untuned = _Untuned(job, *job.signature.bounds(resolution.key), has_failed=not should_record)
            self._untuned.append(untuned)
        if untuned is None or untuned.has_failed:
            return resolution, handle, True
        self._record(untuned, job, steering)
        return resolution, handle, False

    def _record(self, untuned: _Untuned, job: Job, steering: Mapping[str, Any]) -> None:
        """Every call so far is equally likely to be in the sample."""
        with state.lock:
            untuned.calls += 1
            slot = untuned.calls - 1 if untuned.calls <= self._batches else self._random.randrange(untuned.calls)
            sizes = {name: max(job.shape[name], untuned.job.shape[name]) for name in job.signature.run_time}
            untuned.job = replace(job, shape=job.shape | sizes)
        try:
            if slot < self._batches:
                untuned.sample[slot] = _tuner.record(job, steering)
        except Exception as error:
            untuned.has_failed = True
            _warn(job, error)

    def finish(self) -> None:
        for untuned in self._untuned:
            if not untuned.has_failed:
                _tune_recorded(untuned)
        if self._untuned:
            _runtime.choose_again()


def _tune_recorded(untuned: _Untuned) -> None:
    _tune(untuned.job, lambda: list(untuned.sample.values()))


def current_block() -> Block | None:
    blocks = list(state.tuners)
    return blocks[-1] if blocks else None


@contextmanager
def tuning(batches: int = 1) -> Iterator[None]:
    """Inside it, on every thread, a key with no winner for its device and the profile is tuned before it runs.

    With `batches` above 1, such a key runs a fallback, and is tuned when the block ends, on a sample of up to that
    many of its calls. A key that cannot be tuned gives a RuntimeWarning, and runs a fallback.
    """
    if type(batches) is not int or not 1 <= batches <= _MOST_BATCHES:
        raise ValueError(f"batches is {batches!r}; give a whole number from 1 to {_MOST_BATCHES}")
    block = Block(batches)
    state.tuners[block] = threading.get_ident()
    try:
        _runtime.choose_again()
        yield
    finally:
        state.tuners.pop(block, None)
    block.finish()
