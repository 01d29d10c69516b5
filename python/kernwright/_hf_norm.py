"""transformers' RMSNorm is eight small operations, and a decode step runs four for each layer. This one is two."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import Module

from . import _conversion
from ._hf_change import Change, stock_name

_SAME_FORMULA = ("BitNetRMSNorm", "DeepseekV32RMSNorm", "GlmMoeDsaRMSNorm", "LlamaRMSNorm")


class FusedRMSNorm(Module):  # type: ignore[misc]
    """It rounds before it applies the weight, as the stock layer does."""

    def forward(self, hidden_states: Tensor) -> Tensor:
        normed = torch.nn.functional.rms_norm(hidden_states, hidden_states.shape[-1:], eps=self.variance_epsilon)
        return self.weight * normed.to(hidden_states.dtype)

    def extra_repr(self) -> str:
        return f"{tuple(self.weight.shape)}, eps={self.variance_epsilon}"


def plan(name: str, module: Module) -> Change | None:
    is_fused = hasattr(torch.ops.aten, "_fused_rms_norm_backward")  # from PyTorch 2.9 on
    if not is_fused or stock_name(type(module)) not in _SAME_FORMULA or not _conversion.runs_its_own_forward(module):
        return None
    return Change(name, module, "PyTorch's fused RMSNorm", partial(_conversion.change_class, module, FusedRMSNorm))
