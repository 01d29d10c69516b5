"""Top-k, as PyTorch operators."""

from typing import Any

from torch import Tensor

from ._arguments import as_int32
from ._operator import Kernels, operator

_MOST_K, _MOST_COMPILED = 4096, 8

# The kernel `topk` has k compiled in. It serves the values that models use, and the first few others that a process
# asks for. After those, k evidently varies, and goes to `topk_indices`, which takes it at launch.
_compiled_k = {512, 1024, 2048, 4096}


def _is_compiled_in(k: int) -> bool:
    if type(k) is not int or not 1 <= k <= _MOST_K:  # a symbol launches nothing, and `topk` refuses the rest by name
        return True
    if len(_compiled_k) < _MOST_COMPILED:
        _compiled_k.add(k)
    return k in _compiled_k


def _as_rows(scores: Tensor) -> Tensor:
    return scores if scores.dim() in (0, 2) else scores.flatten(0, -2) if scores.dim() > 2 else scores.unsqueeze(0)


def _for_each_row(name: str, numbers: Tensor | None, scores: Tensor) -> Tensor | None:
    if numbers is None:
        return None
    if scores.dim() not in (0, 2):
        if numbers.shape != scores.shape[:-1]:
            raise ValueError(f'"{name}" has the shape {tuple(numbers.shape)}; it needs {tuple(scores.shape[:-1])}')
        numbers = numbers.flatten()
    return as_int32(numbers, 1)


@operator("(Tensor scores, SymInt k, Tensor? lengths=None, bool sorted=True) -> (Tensor, Tensor)")
def topk(kernels: Kernels, scores: Tensor, k: int, lengths: Tensor | None = None, sorted: bool = True) -> Any:
    """The best `k` of the last axis, as a stable descending sort orders them. Returns (values, int32 indices)."""
    rows, lengths = _as_rows(scores), _for_each_row("lengths", lengths, scores)
    if _is_compiled_in(k):
        both = kernels("topk")(rows, k=k, lengths=lengths, sorted=sorted)
    else:
        values = rows.new_empty(*rows.shape[:1], k)
        both = kernels("topk_indices")(rows, k=k, lengths=lengths, sorted=sorted, values=values)
    return both if rows is scores else tuple(part.view(*scores.shape[:-1], k) for part in both)


@operator("(Tensor scores, SymInt k, Tensor? lengths=None, Tensor? starts=None) -> Tensor")
def topk_indices(
    kernels: Kernels, scores: Tensor, k: int, lengths: Tensor | None = None, starts: Tensor | None = None
) -> Any:
    """The int32 positions that `topk` chooses, unsorted. A row's positions and its length count from its start."""
    lengths, starts = _for_each_row("lengths", lengths, scores), _for_each_row("starts", starts, scores)
    rows = _as_rows(scores)
    indices = kernels("topk_indices")(rows, k=k, lengths=lengths, starts=starts)
    return indices if rows is scores else indices.view(*scores.shape[:-1], k)
