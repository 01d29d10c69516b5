"""BitNet b1.58 layers for PyTorch: `BitLinear` to train, and `TernaryLinear` to infer."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Linear, Module

from ._bit_linear import bit_linear, check_ste, result_dtype
from ._bitnet import quantize_weights, ternary_linear

__all__ = ["BitLinear", "TernaryLinear", "to_bit_linear", "to_ternary"]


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

    A new one has weights of 0, ready for `load_state_dict`. `dtype` is that of the bias.
    """

    packed: Tensor
    scale: Tensor
    bias: Tensor | None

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
        packed, outputs = _read_weight(weight.detach())
        if weight_scale.numel() != 1:
            raise ValueError(f'"weight_scale" has the shape {tuple(weight_scale.shape)}; it needs one element')
        if bias is not None and bias.shape != (outputs,):
            raise ValueError(f'"bias" has the shape {tuple(bias.shape)}, but "weight" has {outputs} outputs')

        scale = weight_scale.detach().to(weight.device, torch.float32).reshape(())
        if linear_class == "bitlinear":
            return _ternary(packed, 1 / scale, bias, outputs)
        return _ternary(packed, scale, None if bias is None else bias.to(scale) * scale, outputs)

    def forward(self, input: Tensor) -> Tensor:
        dtype = result_dtype(input)
        x = input if dtype == input.dtype else input.float()  # so that the result is rounded only once
        return ternary_linear(x, self.packed, self.scale, self.bias, self.out_features).to(dtype)

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """Casting a model leaves the scale in float32, since rounding it would shift every output."""
        exact = self.scale
        super()._apply(fn, recurse)
        if self.scale.dtype != torch.float32:
            self.scale = exact.to(self.scale.device, torch.float32)
        return self


def _pack(codes: Tensor) -> Tensor:
    raised = torch.nn.functional.pad(codes, (0, 0, 0, -len(codes) % 4)).add(1).to(torch.uint8)
    bands = raised.chunk(4)
    return bands[0] | bands[1] << 2 | bands[2] << 4 | bands[3] << 6


def _read_weight(weight: Tensor) -> tuple[Tensor, int]:
    """The packed codes, and how many outputs they have."""
    if weight.dim() != 2 or weight.numel() == 0:
        raise ValueError(f'"weight" has the shape {tuple(weight.shape)}; it needs rows and columns')
    if weight.dtype == torch.uint8:
        if (weight & weight >> 1 & 0b01010101).any():
            raise ValueError('"weight" is not packed ternary codes: a pair of its bits is 3')
        return weight, 4 * len(weight)
    if not ((weight == 0) | (weight.abs() == 1)).all():
        raise ValueError('"weight" has values other than -1, 0 and 1; load it into a BitLinear, and use to_ternary')
    return _pack(weight), len(weight)


def _ternary(packed: Tensor, scale: Tensor, bias: Tensor | None, outputs: int) -> TernaryLinear:
    dtype = None if bias is None else bias.dtype
    layer = TernaryLinear(packed.shape[1], outputs, bias is not None, packed.device, dtype)
    layer.load_state_dict({"packed": packed, "scale": scale} | ({} if bias is None else {"bias": bias}))
    return layer


def _stop_fast_paths(model: Module) -> None:
    """In inference PyTorch's encoder would read its layers' weights itself, and so never quantize them."""
    for module in model.modules():
        if isinstance(module, torch.nn.TransformerEncoderLayer | torch.nn.TransformerEncoder) and any(
            isinstance(inner, BitLinear) for inner in module.modules()
        ):
            if isinstance(module, torch.nn.TransformerEncoder):
                module.use_nested_tensor = False
            else:
                module.activation_relu_or_gelu = 0  # only the fast path reads it


def to_bit_linear(model: Module, *, ste: str = "round", skip: Iterable[str] = ()) -> Module:
    """Makes each `torch.nn.Linear` a `BitLinear` in place, with the same parameters and hooks. Returns the model.

    `skip` names modules to leave, with all inside them, by their full names or their last parts: "lm_head". Subclasses
    of `Linear` are left too, since they may compute something else.
    """
    check_ste(ste)
    named = list(model.named_modules(remove_duplicate=False))
    left: set[Module] = set()
    for ending in [skip] if isinstance(skip, str) else skip:
        matches = [module for name, module in named if f".{name}".endswith(f".{ending}")]
        if not matches:
            raise ValueError(f'"skip" names {ending!r}, which is not a module of the model')
        left.update(inner for module in matches for inner in module.modules())
    for _, module in named:
        if type(module) is Linear and module not in left:
            module.__class__, module.ste = BitLinear, ste
    _stop_fast_paths(model)
    return model


def to_ternary(model: Module) -> Module:
    """Replaces each `BitLinear`, which must be on a GPU, with a `TernaryLinear` that gives the same results.

    Returns the model; or, given a `BitLinear` itself, the new layer. Subclasses are left.
    """

    def convert(layer: BitLinear) -> TernaryLinear:
        codes, scale = quantize_weights(layer.weight.detach())
        made: TernaryLinear = _ternary(_pack(codes), scale, layer.bias, len(codes)).train(layer.training)
        return made

    if type(model) is BitLinear:
        return convert(model)
    places = [(name, m) for name, m in model.named_modules(remove_duplicate=False) if type(m) is BitLinear]
    converted = {layer: convert(layer) for layer in dict.fromkeys(layer for _, layer in places)}
    _stop_fast_paths(model)
    for name, layer in places:
        parent, _, child = name.rpartition(".")
        setattr(model.get_submodule(parent), child, converted[layer])
    return model
