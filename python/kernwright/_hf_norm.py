"""transformers' RMSNorm is eight small operations, and a decode step runs four for each layer. This one is one."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.functional import rms_norm

from . import _conversion
from ._arguments import aligned_rows, dense
from ._hf_change import Change, can_fuse, stock_name
from ._operator import Kernels, operator

_SAME_FORMULA = ("BitNetRMSNorm", "DeepseekV32RMSNorm", "GlmMoeDsaRMSNorm", "LlamaRMSNorm")
_MOST_WIDTH = 8192  # of scripts/kernels/hf_rms_norm.lua


@operator("(Tensor x, Tensor weight, float epsilon) -> Tensor")
def _rms_norm(kernels: Kernels, x: Tensor, weight: Tensor, epsilon: float) -> Any:
    return kernels("hf_rms_norm")(aligned_rows(x), dense(weight), epsilon)


class FusedRMSNorm(Module):  # type: ignore[misc]
    """It rounds once, where the stock layer also rounds before it applies the weight."""

    def forward(self, hidden_states: Tensor) -> Tensor:
        shape, dtype = hidden_states.shape[-1:], hidden_states.dtype
        if can_fuse(hidden_states, self.weight) and shape[0] <= _MOST_WIDTH:  # PyTorch's takes 9 us for one long row
            return _rms_norm(hidden_states.reshape(-1, *shape), self.weight, self.variance_epsilon).view_as(
                hidden_states
            )
        if self.weight.dtype == dtype:
            return rms_norm(hidden_states, shape, self.weight, self.variance_epsilon).to(dtype)
        return self.weight * rms_norm(hidden_states, shape, eps=self.variance_epsilon).to(dtype)

    def extra_repr(self) -> str:
        return f"{tuple(self.weight.shape)}, eps={self.variance_epsilon}"


def plan(name: str, module: Module) -> Change | None:
    is_fused = hasattr(torch.ops.aten, "_fused_rms_norm_backward")  # from PyTorch 2.9 on
    if not is_fused or stock_name(type(module)) not in _SAME_FORMULA or not _conversion.runs_its_own_forward(module):
        return None
    return Change(name, module, "RMSNorm in one launch", partial(_conversion.change_class, module, FusedRMSNorm))
