"""RoPE in one launch. transformers' takes seven, and a layer needs it four times."""

from typing import Any

from torch import Tensor

from ._arguments import aligned_rows
from ._hf_pages import ROPE
from ._operator import Kernels, operator

Angles = tuple[Tensor, Tensor]  # cosines and sines, each batch x tokens x 64, with its first half repeated


@operator("(Tensor x, Tensor cos, Tensor sin, bool interleaved) -> Tensor")
def _rope(kernels: Kernels, x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Any:
    return kernels("hf_rope")(aligned_rows(x), aligned_rows(cos), aligned_rows(sin), interleaved=interleaved)


def rotated(x: Tensor, angles: Angles, is_interleaved: bool) -> Tensor:
    """Turns the first 64 values of each head of batch x tokens x heads x width, and flattens the batch.

    Unlike the stock code, it leaves each pair where it was. That changes no product of a query and a key.
    """
    cos, sin = (part.expand(x.shape[0], -1, -1).flatten(0, 1)[:, : ROPE // 2] for part in angles)
    return _rope(x.flatten(0, 1), cos, sin, is_interleaved)
