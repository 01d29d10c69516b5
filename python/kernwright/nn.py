"""BitNet b1.58 layers for PyTorch: `BitLinear` to train, and `TernaryLinear` to infer."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Linear, Module

from . import _conversion
from ._bit_linear import bit_linear, check_ste, is_sharded
from ._bitnet import quantize_weights
from ._packing import UnpackedOnUse, pack, read_weight, unpack
from ._ternary_layer import ternary_layer

__all__ = ["BitLinear", "TernaryLinear", "to_bit_linear", "to_ternary"]

_SKIPPED = "_kernwright_skipped"  # marks what to_bit_linear was told to leave, so that to_ternary says nothing of it


class BitLinear(Linear):  # type: ignore[misc]
    """A `torch.nn.Linear` that quantizes its input and its weight in each call. `ste` is that of `ops.bit_linear`."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
        *,
        ste: str = "round",
    ) -> None:
        check_ste(ste)
        super().__init__(in_features, out_features, bias, device, dtype)
        self.ste = ste

    def forward(self, input: Tensor) -> Tensor:
        return bit_linear(input, self.weight, self.ste, bias=self.bias)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, ste={self.ste!r}"


class TernaryLinear(Module):  # type: ignore[misc]
    """Inference from 2-bit weights. Its buffers are `packed`, `scale` and `bias`, as `ops.ternary_linear` takes them.

    A new one has weights of 0, ready for `load_state_dict`. `dtype` is that of the bias, and of `weight`. The
    input's gradient passes the quantizer unchanged, so that adapters around frozen layers can be trained.
    """

    packed: Tensor
    scale: Tensor
    bias: Tensor | None
    _dtype = torch.float32

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self._dtype = dtype or torch.get_default_dtype()
        zeros = torch.full(((out_features + 3) // 4, in_features), 0b01010101, dtype=torch.uint8, device=device)
        # Not Hugging Face's names, so that a checkpoint whose scale is a divisor cannot load by accident.
        self.register_buffer("packed", zeros)
        self.register_buffer("scale", torch.ones((), dtype=torch.float32, device=device))
        self.register_buffer("bias", torch.zeros(out_features, dtype=dtype, device=device) if bias else None)

    @staticmethod
    def from_hugging_face(
        weight: Tensor, weight_scale: Tensor, bias: Tensor | None = None, *, linear_class: str
    ) -> "TernaryLinear":
        """From a copy of a layer's tensors. `weight` is packed uint8, or holds -1, 0 and 1 in another type.

        `linear_class` is that of the checkpoint's `quantization_config`. A "bitlinear" divides by `weight_scale` and
        then adds the bias; an "autobitlinear" adds the bias and then multiplies.
        """
        if linear_class not in ("bitlinear", "autobitlinear"):
            raise ValueError(f'"linear_class" is {linear_class!r}; it must be "bitlinear" or "autobitlinear"')
        packed, outputs = read_weight(weight.detach())
        if weight_scale.numel() != 1:
            raise ValueError(f'"weight_scale" has the shape {tuple(weight_scale.shape)}; it needs one element')
        if bias is not None and bias.shape != (outputs,):
            raise ValueError(f'"bias" has the shape {tuple(bias.shape)}, but "weight" has {outputs} outputs')

        scale = weight_scale.detach().to(weight.device, torch.float32).reshape(())
        dtype = next((t.dtype for t in (weight, weight_scale) if t.is_floating_point()), torch.float32)
        if linear_class == "bitlinear":
            return _ternary(packed, 1 / scale, bias, outputs, dtype)
        return _ternary(packed, scale, None if bias is None else bias.to(scale) * scale, outputs, dtype)

    @property
    def weight(self) -> Tensor:
        """The codes times the scale, read-only. Asking its type, shape or device unpacks nothing."""
        if torch.compiler.is_compiling():  # the compiler drops what nothing uses
            return self._unpacked()
        shape = (self.out_features, self.in_features)
        return UnpackedOnUse(shape, self._weight_dtype(), self.packed.device, self._unpacked)

    def forward(self, input: Tensor) -> Tensor:
        scale = self.scale.float()  # a loader may have cast the buffer
        return ternary_layer(input, self.packed, scale, self.bias, self.out_features)

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"

    def register_parameter(self, name: str, param: Any) -> None:
        if name == "weight":  # as transformers' tie_weights assigns it
            warnings.warn('a TernaryLinear keeps its packed codes, and ignores a new "weight"', stacklevel=3)
        else:
            super().register_parameter(name, param)

    def _weight_dtype(self) -> torch.dtype:
        """A loader that casts every tensor in place shows its type in the scale."""
        return self._dtype if self.scale.dtype == torch.float32 else self.scale.dtype

    def _unpacked(self) -> Tensor:
        return (unpack(self.packed, self.out_features) * self.scale.float()).to(self._weight_dtype())

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """Casting a model leaves the scale in float32, since rounding it would shift every output."""
        exact = self.scale
        self._dtype = fn(exact.new_empty(1, dtype=self._weight_dtype())).dtype
        super()._apply(fn, recurse)
        if self.scale.dtype != torch.float32:
            self.scale = exact.to(self.scale.device, torch.float32)
        return self


def _on_placing(parent: Module, _: str, child: Module | None) -> None:
    """A layer that is placed by hand meets no converter, and cannot see its parent."""
    if isinstance(child, BitLinear | TernaryLinear) and isinstance(parent, torch.nn.TransformerEncoderLayer):
        parent.activation_relu_or_gelu = 0  # turns off the path that would read the weight, and bypass the layer


torch.nn.modules.module.register_module_module_registration_hook(_on_placing)


def _ternary(packed: Tensor, scale: Tensor, bias: Tensor | None, outputs: int, dtype: torch.dtype) -> TernaryLinear:
    """It takes `packed` over, and copies the others."""
    layer = TernaryLinear(packed.shape[1], outputs, False, "meta", dtype)
    layer.packed, layer.scale = packed.contiguous(), scale.clone()
    layer.bias = None if bias is None else bias.detach().to(packed.device, copy=True)
    return layer


def to_bit_linear(model: Module, *, ste: str = "round", skip: Iterable[str] = ()) -> Module:
    """Makes each `torch.nn.Linear` a `BitLinear` in place, with the same parameters and hooks. Returns the model.

    `skip` names modules to leave, with all inside them, by their full names or their last parts: "lm_head". One warning
    names whatever else stays unquantized, such as subclasses of `Linear`, which may compute something else.
    """
    check_ste(ste)
    left, report = _conversion.skipped(model, skip), _conversion.Report("to_bit_linear")
    converted: dict[Module, Module] = {}
    for name, module in model.named_modules():
        if module in left or isinstance(module, BitLinear | TernaryLinear):
            continue
        if _conversion.class_of(module) is not Linear:
            if reason := _conversion.why_foreign(module):
                report.add(name, reason)
        elif not _conversion.runs_its_own_forward(module):
            report.add(name, _conversion.REPLACED_FORWARD)
        else:
            _conversion.change_class(module, BitLinear)
            module.ste = ste
            converted[module] = module
    for module in left:
        vars(module)[_SKIPPED] = True

    layers = {module for module in model.modules() if isinstance(module, BitLinear | TernaryLinear)}
    _conversion.rebind_forwards(model, converted)
    if converted:
        _conversion.forget_compiled_code()
    _conversion.stop_fast_paths(model, layers)
    _conversion.report_weight_reads(model, layers, left, report)
    _conversion.report_hidden_layers(model, left, report)
    report.warn()
    return model


def _why_not_ternary(layer: BitLinear, may_be_offloaded: bool) -> str | None:
    if (cls := _conversion.class_of(layer)) is not BitLinear:
        return f"left, as {cls.__name__} is a subclass of BitLinear, and may compute something else"
    if not _conversion.runs_its_own_forward(layer):
        return _conversion.REPLACED_FORWARD
    if any(map(is_sharded, layer.parameters())):
        return "left, since its weight is a DTensor; convert the whole model, before it is sharded"
    if may_be_offloaded and any(parameter.is_meta for parameter in layer.parameters()):
        return "left, since its weight is offloaded; convert before dispatching the model"
    return None


def _to_ternary(layer: BitLinear) -> TernaryLinear:
    weight = _conversion.current_weight(layer)
    codes, scale = quantize_weights(weight)
    made: TernaryLinear = _ternary(pack(codes), scale, layer.bias, len(codes), weight.dtype).train(layer.training)
    _conversion.pass_on_placement(layer, made)
    return made


def _replace(model: Module, successors: dict[Module, Module]) -> None:
    for parent in list(model.modules()):
        for name, child in list(parent._modules.items()):
            if child in successors:
                setattr(parent, name, successors[child])
                if name == "_orig_mod":  # torch.compile's wrapper has the old layer in its forward method
                    parent._initialize()
    _conversion.rebind_forwards(model, successors)


def to_ternary(model: Module, *, skip: Iterable[str] = ()) -> Module:
    """Replaces each `BitLinear`, which must be on a GPU, with a `TernaryLinear` that gives the same results.

    Returns the model; or, given a `BitLinear` itself, the new layer. One warning names the linear layers that it
    leaves, apart from those in `skip`, or in that of an earlier `to_bit_linear`.
    """
    left, report = _conversion.skipped(model, skip), _conversion.Report("to_ternary")
    may_be_offloaded = _conversion.offloads_weights(model)
    converted: dict[Module, Module] = {}
    for name, module in model.named_modules():
        if module in left or isinstance(module, TernaryLinear):
            continue
        if isinstance(module, BitLinear):
            reason = _why_not_ternary(module, may_be_offloaded)
            if reason is None:
                converted[module] = _to_ternary(module)
                reason = "converted, but without its hooks" if _conversion.has_other_hooks(module) else None
        elif _SKIPPED in vars(module):
            reason = None
        elif _conversion.class_of(module) is Linear:
            reason = "left, as it is a plain Linear; to_bit_linear comes first"
        else:
            reason = _conversion.why_foreign(module)
        if reason:
            report.add(name, reason)

    _conversion.report_weight_reads(model, converted, left, report)
    _replace(model, converted)
    _conversion.stop_fast_paths(model, {m for m in model.modules() if isinstance(m, BitLinear | TernaryLinear)})
    report.warn()
    return converted.get(model, model)
