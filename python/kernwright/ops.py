"""The built-in kernels as PyTorch custom operators, also reachable as `torch.ops.kernwright`."""

from typing import Any

from torch import Tensor

from ._operator import Kernels, operator
from ._selection import indexer, topk

__all__ = ["indexer", "sparse_attention", "topk"]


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
    if ckv.dim() == 2:  # a flat cache has pages of one slot
        ckv, kpe = ckv.unsqueeze(1), None if kpe is None else kpe.unsqueeze(1)
    kernel = kernels("sparse_attention")
    if lengths is None and sink is None and not natural_log and not full:
        return kernel(q_nope, q_pe, ckv, kpe, indices, sm_scale)
    log_base = "e" if natural_log else "2"
    return kernel(q_nope, q_pe, ckv, kpe, indices, sm_scale, lengths=lengths, sink=sink, log_base=log_base, full=full)
