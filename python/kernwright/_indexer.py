"""The sparse attention indexer, as PyTorch operators."""

from typing import Any, TypeAlias

import torch
from torch import Tensor

from ._arguments import as_int32, dense, with_rank
from ._indexer_inputs import as_pages, page_size_of
from ._operator import Kernels, operator

_MOST_LENGTH, _MOST_SLOTS = 1 << 20, 1 << 31

# The kernel `indexer` has k compiled in, so it serves only the few values that models use.
_USUAL_K = (512, 1024, 2048, 4096)

_PAGED = "Tensor q, Tensor cache, Tensor weights, Tensor lengths, Tensor table, SymInt k"
_UNPAGED = "Tensor q, Tensor keys, Tensor scales, Tensor weights, Tensor starts, Tensor ends, SymInt k"
_OUTPUTS = "Tensor(a!) indices, Tensor(b!)? values"

Out: TypeAlias = Tensor | tuple[Tensor, Tensor] | None


def _paged(
    kernels: Kernels,
    inputs: tuple[Tensor, Tensor, Tensor, Tensor, Tensor],
    k: int,
    requests: Tensor | None,
    positions: bool,
    **outputs: Tensor | None,
) -> Any:
    q, cache, weights, lengths, table = inputs
    cache, table = as_pages(cache), as_int32(table, 2)
    inputs = q, cache, dense(with_rank(weights, 2), 8), as_int32(lengths, 1), table
    page_size = page_size_of(cache)
    if requests is not None:
        requests = as_int32(requests, 1)
    elif table.dim() == 2 and q.dim() == 3 and table.shape[0] != q.shape[0]:
        raise ValueError(f'"table" has {table.shape[0]} rows and "q" has {q.shape[0]}; to share rows, pass "requests"')
    elif not positions and not outputs and page_size == 64 and type(k) is int and k in _USUAL_K:
        return kernels("indexer")(*inputs, k=k)

    if table.dim() == 2 and table.shape[1] * page_size > _MOST_LENGTH:
        raise ValueError(f'"table" is {table.shape[1]} pages of {page_size} wide; the limit is {_MOST_LENGTH} slots')
    if cache.dim() == 2 and cache.shape[0] * page_size > _MOST_SLOTS:
        raise ValueError(f'"cache" has {cache.shape[0]} pages of {page_size}; the limit is {_MOST_SLOTS} slots')
    kernel = kernels("indexer_paged")
    return kernel(*inputs, k=k, requests=requests, page_size=page_size, positions=positions, **outputs)


@operator(f"({_PAGED}, Tensor? requests=None, bool positions=False) -> Tensor")
def indexer(
    kernels: Kernels,
    q: Tensor,
    cache: Tensor,
    weights: Tensor,
    lengths: Tensor,
    table: Tensor,
    k: int,
    requests: Tensor | None = None,
    positions: bool = False,
) -> Any:
    """The cache slots of each row's best `k` positions, then -1: the `indices` of `sparse_attention`.

    `requests` gives each query its row of `table`. With `positions`, the result is positions within the request. With
    `with_scores=True`, it is (indices, their scores). `out=` takes the tensor, or the two, to write into.
    """
    return _paged(kernels, (q, cache, weights, lengths, table), k, requests, positions)


@operator(f"({_OUTPUTS}, {_PAGED}, Tensor? requests=None, bool positions=False) -> ()", mutates=("indices", "values"))
def indexer_into(
    kernels: Kernels,
    indices: Tensor,
    values: Tensor | None,
    q: Tensor,
    cache: Tensor,
    weights: Tensor,
    lengths: Tensor,
    table: Tensor,
    k: int,
    requests: Tensor | None = None,
    positions: bool = False,
) -> None:
    _paged(kernels, (q, cache, weights, lengths, table), k, requests, positions, indices=indices, values=values)


@operator(f"({_OUTPUTS}, {_UNPAGED}, SymInt max_length, bool positions) -> ()", mutates=("indices", "values"))
def indexer_unpaged_into(
    kernels: Kernels,
    indices: Tensor,
    values: Tensor | None,
    q: Tensor,
    keys: Tensor,
    scales: Tensor,
    weights: Tensor,
    starts: Tensor,
    ends: Tensor,
    k: int,
    max_length: int,
    positions: bool,
) -> None:
    inputs = q, keys, with_rank(scales, 1), dense(with_rank(weights, 2), 8)
    kernel, bounds = kernels("indexer_unpaged"), (as_int32(starts, 1), as_int32(ends, 1))
    kernel(*inputs, *bounds, k=k, max_length=max_length, positions=positions, indices=indices, values=values)


def _outputs(q: Tensor, k: int, with_scores: bool, out: Out) -> tuple[Any, Tensor, Tensor | None]:
    """(what to return, indices, values). An operator cannot return what it mutates, so they are made here."""
    if out is None:
        shape = (*q.shape[:1], max(k, 0))
        indices = q.new_empty(shape, dtype=torch.int32)
        out = (indices, q.new_empty(shape, dtype=torch.float32)) if with_scores else indices
    if isinstance(out, Tensor) and not with_scores:
        return out, out, None
    if isinstance(out, (tuple, list)) and len(out) == 2 and with_scores:
        return out, out[0], out[1]
    raise TypeError('"out" must be one tensor or, when with_scores is true, two: (indices, scores)')


def _indexer_with_outputs(
    q: Tensor,
    cache: Tensor,
    weights: Tensor,
    lengths: Tensor,
    table: Tensor,
    k: int,
    requests: Tensor | None = None,
    positions: bool = False,
    *,
    with_scores: bool,
    out: Out,
) -> Any:
    result, indices, values = _outputs(q, k, with_scores, out)
    indexer_into(indices, values, q, cache, weights, lengths, table, k, requests, positions)
    return result


_Operator: Any = type(indexer)


class _Indexer(_Operator):  # type: ignore[misc]
    """The operator `indexer`, which also takes the keywords that no one schema can hold."""

    def __call__(self, *args: Any, with_scores: bool = False, out: Out = None, **kwargs: Any) -> Any:
        if out is None and not with_scores:
            return _Operator.__call__(self, *args, **kwargs)
        return _indexer_with_outputs(*args, **kwargs, with_scores=with_scores, out=out)


indexer.__class__ = _Indexer


def indexer_unpaged(
    q: Tensor,
    keys: Tensor,
    scales: Tensor,
    weights: Tensor,
    starts: Tensor,
    ends: Tensor,
    k: int,
    *,
    max_length: int | None = None,
    positions: bool = False,
    with_scores: bool = False,
    out: Out = None,
) -> Any:
    """`indexer` on keys in one array: row r chooses among `keys[starts[r]:ends[r]]`, and gives indices into `keys`.

    With `positions`, they count from `starts[r]`. Rows are cut at `max_length`, which is by default the number of keys.
    """
    most = (keys.shape[0] if keys.dim() else 0) if max_length is None else max_length
    result, indices, values = _outputs(q, k, with_scores, out)
    indexer_unpaged_into(indices, values, q, keys, scales, weights, starts, ends, k, most, positions)
    return result
