"""Parallel branches in a captured CUDA graph. A decode step's small kernels then run beside its reading of weights."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch
from torch import Tensor


@cache
def _side_stream(device: torch.device, number: int) -> torch.cuda.Stream:
    """Always the same one, since cuBLAS keeps a workspace for each stream that it meets."""
    return torch.cuda.Stream(device)


class Branches:
    """Outside a capture, a branch simply runs in its turn.

    The allocator knows only the stream that made a tensor. So what passes between streams must be kept until the last
    `join`.
    """

    def __init__(self, like: Tensor) -> None:
        self._device = like.device
        self._is_captured = (
            not torch.compiler.is_compiling() and like.is_cuda and torch.cuda.is_current_stream_capturing()
        )
        self._sides: list[torch.cuda.Stream] = []

    def fork(self) -> AbstractContextManager[None]:
        """The work inside it follows all earlier work, apart from other branches."""
        return self._on_side_stream() if self._is_captured else nullcontext()

    def join(self) -> None:
        """The work after it follows that of all branches so far. A branch may call it too."""
        for side in self._sides:
            if (current := torch.cuda.current_stream(self._device)) != side:
                current.wait_stream(side)

    @contextmanager
    def _on_side_stream(self) -> Iterator[None]:
        side = _side_stream(self._device, len(self._sides))
        side.wait_stream(torch.cuda.current_stream(self._device))
        self._sides.append(side)
        with torch.cuda.stream(side):
            yield
