"""A dense layer's or a shared expert's SiLU and product in one launch, which spares a pass over its widest tensor."""

from functools import partial
from typing import Any

from torch import Tensor
from torch.nn import Module

from . import _conversion
from ._arguments import dense
from ._hf_change import Change, can_fuse, stock_name
from ._operator import Kernels, operator

_SAME_FORMULA = ("DeepseekV32MLP", "GlmMoeDsaMLP")


@operator("(Tensor gate, Tensor up) -> Tensor")
def _swiglu(kernels: Kernels, gate: Tensor, up: Tensor) -> Any:
    return kernels("hf_swiglu")(dense(gate), dense(up))


def _is_plain_silu(activation: Module) -> bool:
    is_hooked = activation._forward_hooks or activation._forward_pre_hooks
    return stock_name(type(activation)) == "SiLUActivation" and not is_hooked


class FusedMLP(Module):  # type: ignore[misc]
    def forward(self, x: Tensor) -> Tensor:
        return self.down_proj(self._gated(self.gate_proj(x), self.up_proj(x)))

    def _gated(self, gate: Tensor, up: Tensor) -> Tensor:
        if can_fuse(gate, up) and _is_plain_silu(self.act_fn):
            return _swiglu(gate.reshape(-1, gate.shape[-1]), up.reshape(-1, up.shape[-1])).view_as(gate)
        return self.act_fn(gate) * up


def plan(name: str, module: Module) -> Change | None:
    if stock_name(type(module)) not in _SAME_FORMULA or not _conversion.runs_its_own_forward(module):
        return None
    if not _is_plain_silu(module.act_fn):
        return None
    return Change(name, module, "SwiGLU in one launch", partial(_conversion.change_class, module, FusedMLP))
