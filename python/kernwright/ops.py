"""The built-in kernels as PyTorch custom operators, also reachable as `torch.ops.kernwright`."""

from typing import Any

from torch import Tensor

from ._operator import Kernels, operator

__all__ = ["sparse_attention"]


def _paged(cache: Tensor | None) -> Tensor | None:
    """A flat cache is one with pages of one slot."""
    return cache.unsqueeze(1) if isinstance(cache, Tensor) and cache.dim() == 2 else cache


@operator(
    "(Tensor q_nope, Tensor? q_pe, Tensor ckv, Tensor? kpe, Tensor indices, float sm_scale, Tensor? lengths=None,"
    " Tensor? sink=None, bool natural_log=False, bool full=False) -> (Tensor, Tensor)"
)
def sparse_attention(
    kernels: Kernels,
    q_nope: Tensor,
    q_pe: Tensor | None,
    ckv: Tensor,
    kpe: Tensor | None,
    indices: Tensor,
    sm_scale: float,
    lengths: Tensor | None = None,
    sink: Tensor | None = None,
    natural_log: bool = False,
    full: bool = False,
) -> Any:
    """Each token attends to the cache slots that its row of `indices` names. Returns (out, log-sum-exp)."""
    options: dict[str, Any] = {}
    if lengths is not None or sink is not None or natural_log or full:
        options = {"lengths": lengths, "sink": sink, "log_base": "e" if natural_log else "2", "full": full}
    return kernels("sparse_attention")(q_nope, q_pe, _paged(ckv), _paged(kpe), indices, sm_scale, **options)
