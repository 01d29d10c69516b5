"""Top-k, as a PyTorch operator."""

from typing import Any

from torch import Tensor

from ._operator import Kernels, operator


@operator("(Tensor scores, int k, Tensor? lengths=None, bool sorted=True) -> (Tensor, Tensor)")
def topk(kernels: Kernels, scores: Tensor, k: int, lengths: Tensor | None = None, sorted: bool = True) -> Any:
    """The best `k` of the last axis, as a stable descending sort orders them. Returns (values, int32 indices)."""
    kernel = kernels("topk")
    if scores.dim() in (0, 2):
        return kernel(scores, k=k, lengths=lengths, sorted=sorted)
    batch = scores.shape[:-1]
    if lengths is not None and lengths.shape != batch:
        raise ValueError(f'"lengths" has the shape {tuple(lengths.shape)}; it needs {tuple(batch)}')
    rows = scores.flatten(0, -2) if batch else scores.unsqueeze(0)
    values, indices = kernel(rows, k=k, lengths=None if lengths is None else lengths.flatten(), sorted=sorted)
    return values.view(*batch, k), indices.view(*batch, k)
