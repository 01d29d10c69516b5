"""Turns transformers' BitNet layers into ours, in place, so that their hooks and their checkpoints still serve."""

from functools import partial
from typing import Any

from torch import Tensor
from torch.nn import Linear, Module
from torch.nn.utils import parametrize

from . import _conversion
from ._hf_change import Change, need_own_forward, not_covered
from ._packing import unpack
from .nn import BitLinear, TernaryLinear

_HOME, _MOST_INPUTS = "transformers.integrations.bitnet", 65536


class NormedBitLinear(BitLinear):
    """For a checkpoint with `use_rms_norm`."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(self.rms_norm(input))


class CheckpointTernaryLinear(TernaryLinear, Linear):  # type: ignore[misc]
    """A `TernaryLinear` whose state dict is that of the stock layer. It is a `Linear` so that PEFT adapts it.

    `scale` and `bias` are worked out from the checkpoint's values, which it keeps so that saving loses no bit.
    """

    linear_class: str

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input if self.rms_norm is None else self.rms_norm(input))

    def reset_parameters(self) -> None:
        """It has none."""

    def _hold(self, converted: TernaryLinear, weight_scale: Tensor, bias: Tensor | None) -> None:
        stored = {"stored_scale": weight_scale, "stored_bias": bias}
        copies = {name: None if value is None else value.detach().clone() for name, value in stored.items()}
        for name, value in (converted._buffers | copies).items():
            held = self._buffers.get(name)
            if held is None or held.is_meta:
                self.register_buffer(name, value, persistent=False)
            else:
                held.copy_(value)  # a captured graph has its address

    def _stock_state(self) -> dict[str, Tensor]:
        """transformers takes packed weights only when the outputs fill their bytes."""
        is_whole = self.out_features % 4 == 0
        weight = self.packed if is_whole else unpack(self.packed, self.out_features).to(self._dtype)
        state = {"weight": weight, "weight_scale": self.stored_scale, "bias": self.stored_bias}
        return {name: value for name, value in state.items() if value is not None}

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        destination.update({prefix + name: value for name, value in self._stock_state().items()})

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        own = self._stock_state()
        given = {key.removeprefix(prefix): value for key, value in state_dict.items() if key.startswith(prefix)}
        missing_keys += [prefix + name for name in own if name not in given]
        unexpected_keys += [prefix + name for name in given if name.split(".")[0] not in (*own, *self._modules)]
        if own.keys().isdisjoint(given):
            return
        state = {name: given.get(name, value) for name, value in own.items()}
        try:
            converted = TernaryLinear.from_hugging_face(**state, linear_class=self.linear_class)
        except ValueError as error:
            error_msgs.append(f'in "{prefix[:-1]}": {error}')
            return
        if converted.weight.shape != self.weight.shape:
            shapes = tuple(converted.weight.shape), tuple(self.weight.shape)
            error_msgs.append(f'"{prefix}weight" holds {shapes[0]} weights, but the layer has {shapes[1]}')
            return
        self._hold(converted, state["weight_scale"].reshape(1), state.get("bias"))


def is_stock(module: Module) -> bool:
    return any(cls.__module__ == _HOME for cls in type(module).mro())


def _make_trainable(layer: Module) -> None:
    _conversion.change_class(layer, BitLinear if layer.rms_norm is None else NormedBitLinear)
    layer.ste = "whole"


def _make_ternary(layer: Module, converted: TernaryLinear, linear_class: str) -> None:
    weight_scale, bias = layer.weight_scale, layer.bias
    del layer.weight, layer.weight_scale, layer.bias
    layer._load_state_dict_pre_hooks.clear()  # the stock layer's would unpack the weights
    layer.__class__ = CheckpointTernaryLinear
    layer.linear_class, layer._dtype = linear_class, converted._dtype
    layer._hold(converted, weight_scale, bias)


def plan(name: str, layer: Module) -> Change:
    cls = _conversion.class_of(layer)
    if cls.__module__ != _HOME:
        raise not_covered(f'"{name}", a {cls.__name__}', "a subclass of a BitNet layer may compute something else")
    need_own_forward(name, layer)
    if layer.in_features > _MOST_INPUTS:
        raise not_covered(f'"{name}", with in_features={layer.in_features}', f"the limit is {_MOST_INPUTS}")
    if getattr(layer, "online_quant", False):
        return Change(name, layer, 'BitLinear with ste="whole"', partial(_make_trainable, layer))

    if layer.weight.is_meta:
        raise not_covered(f'"{name}", whose weight is offloaded or not loaded', "load the whole model first")
    if parametrize.is_parametrized(layer) or "weight" in vars(layer):
        raise not_covered(f'"{name}", which is pruned or parametrized', "make that permanent first")
    linear_class = cls.__name__.lower()
    try:
        converted = TernaryLinear.from_hugging_face(
            layer.weight, layer.weight_scale, layer.bias, linear_class=linear_class
        )
    except ValueError as error:
        advice = 'float weights need quantization_mode="online"'
        raise not_covered(f'"{name}", which does not hold ternary weights and one scale', advice) from error
    return Change(name, layer, "TernaryLinear", partial(_make_ternary, layer, converted, linear_class))
