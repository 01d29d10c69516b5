"""What the converters of `kernwright.nn` must know about other people's modules, and how they say what they left."""

import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from types import FunctionType, MethodType
from typing import Any

import torch
from torch.nn import Linear, Module
from torch.nn.utils import parametrize, prune
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from ._weight_reads import weights_read_by

_MOST_NAMES = 8  # for each reason, in a warning
_MOST_NESTING = 3  # of lists and functions around a layer

# Their matrices are not those of a linear layer, so nobody expects them to be converted.
_OTHER_LAYERS = (
    torch.nn.Embedding,
    torch.nn.EmbeddingBag,
    torch.nn.LayerNorm,
    torch.nn.modules.conv._ConvNd,
    parametrize.ParametrizationList,
)
# Hooks that do nothing but work the weight out from other tensors.
_WEIGHT_HOOKS = (prune.BasePruningMethod, SpectralNorm, WeightNorm)

REPLACED_FORWARD = "left, since its forward method was replaced; convert before wrapping it"


class Report:
    """One warning, with the modules' names under each reason."""

    def __init__(self, converter: str) -> None:
        self._converter = converter
        self._names: dict[str, list[str]] = {}

    def add(self, name: str, reason: str) -> None:
        self._names.setdefault(reason, []).append(f'"{name}"' if name else "the model itself")

    def warn(self) -> None:
        lines = [f"{self._converter} could not convert everything (name a module in `skip` to leave it quietly):"]
        for reason, names in self._names.items():
            more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
            lines.append(f"  {', '.join(names[:_MOST_NAMES])}{more}: {reason}")
        if self._names:
            warnings.warn("\n".join(lines), stacklevel=3)


def skipped(model: Module, skip: Iterable[str]) -> set[Module]:
    named = list(model.named_modules(remove_duplicate=False))
    left: set[Module] = set()
    for ending in [skip] if isinstance(skip, str) else skip:
        matches = [module for name, module in named if f".{name}".endswith(f".{ending}")]
        if not matches:
            raise ValueError(f'"skip" names {ending!r}, which is not a module of the model')
        left.update(inner for module in matches for inner in module.modules())
    return left


def class_of(module: Module) -> type:
    """A parametrization gives its module a subclass of its own, which adds only the tensors' properties."""
    cls: type = parametrize.type_before_parametrizations(module)
    return cls


def change_class(module: Module, cls: type) -> None:
    if parametrize.is_parametrized(module):  # copies of the module share its subclass, so make another
        cls = type(f"Parametrized{cls.__name__}", (cls,), dict(vars(type(module))))
    module.__class__ = cls


def runs_its_own_forward(module: Module) -> bool:
    """Whether a call reaches its class's `forward`, and only through wrappers that `rebind_forwards` can follow."""
    attributes = vars(module)
    forward = attributes.get("forward")
    if "_hf_hook" in attributes and isinstance(forward, partial) and forward.args == (module,):
        forward = attributes["_old_forward"]  # accelerate looks this up on each call
    return forward is None or forward == MethodType(type(module).forward, module)


def rebind_forwards(model: Module, successors: dict[Module, Module]) -> None:
    """A bound method keeps its old class's code, so mend those that a layer, or any module, holds as attributes."""
    for module in model.modules():
        for name, value in vars(module).items():
            owner = value.__self__ if isinstance(value, MethodType) and value.__name__ == "forward" else None
            if isinstance(owner, Module) and owner in successors:
                vars(module)[name] = MethodType(type(successors[owner]).forward, successors[owner])


def forget_compiled_code() -> None:
    """PyTorch 2.4 does not notice that a layer has changed its class, and would go on running the plain product."""
    if "torch._dynamo" in sys.modules and torch.__version__ < "2.5":
        torch.compiler.reset()


def offloads_weights(model: Module) -> bool:
    """Whether accelerate keeps some of its weights elsewhere between calls."""
    hooks = [getattr(module, "_hf_hook", None) for module in model.modules()]
    return any(getattr(inner, "offload", False) for hook in hooks for inner in getattr(hook, "hooks", [hook]))


def current_weight(layer: Module) -> torch.Tensor:
    """That of its next call, which pruning and the older norms compute only then."""
    for hook in layer._forward_pre_hooks.values():
        if isinstance(hook, _WEIGHT_HOOKS):
            hook(layer, ())
    return layer.weight.detach()


def has_other_hooks(layer: Module) -> bool:
    hooks = (*layer._forward_pre_hooks.values(), *layer._forward_hooks.values())
    return not all(isinstance(hook, _WEIGHT_HOOKS) for hook in hooks)


def pass_on_placement(old: Module, new: Module) -> None:
    """Accelerate's hook is what moves a layer's input to its GPU."""
    if "_hf_hook" in vars(old):
        sys.modules["accelerate.hooks"].add_hook_to_module(new, old._hf_hook)


def stop_fast_paths(model: Module, layers: Collection[Module]) -> None:
    """In inference PyTorch's encoder would read its layers' weights itself, and so never quantize them."""
    for module in model.modules():
        if isinstance(module, torch.nn.TransformerEncoderLayer | torch.nn.TransformerEncoder) and any(
            inner in layers for inner in module.modules()
        ):
            if isinstance(module, torch.nn.TransformerEncoder):
                module.use_nested_tensor = False
            else:
                module.activation_relu_or_gelu = 0  # only the fast path reads it


def _holds_matrices(module: Module) -> bool:
    """Stacks of them count too, as in a mixture of experts."""
    tensors = [*module.parameters(recurse=False)]
    tensors += [buffer for name, buffer in module.named_buffers(recurse=False) if "weight" in name]
    if parametrize.is_parametrized(module):
        tensors += module.parametrizations.parameters()
    shapes = [tensor.shape for tensor in tensors if not torch.nn.parameter.is_lazy(tensor)]
    return any(len(shape) in (2, 3) and min(shape) > 1 for shape in shapes)


def why_foreign(module: Module) -> str | None:
    """For a module of no class that a converter takes: a reason, if it seems to do a linear layer's work."""
    cls = class_of(module)
    if cls.__module__ == "transformers.integrations.bitnet":
        advice = "use TernaryLinear.from_hugging_face, or load float weights into a BitLinear"
        return f"left, as it is Hugging Face's {cls.__name__}; {advice}"
    if isinstance(module, Linear):
        return f"left, as {cls.__name__} is a subclass of Linear, and may compute something else"
    is_named_so = cls.__name__.endswith("Linear") and not any(isinstance(m, Linear) for m in module.modules())
    if not isinstance(module, _OTHER_LAYERS) and (is_named_so or _holds_matrices(module)):
        return f"left, as {cls.__name__} holds its own weights, in no Linear"
    return None


def _held_by(value: Any, depth: int) -> Iterator[Any]:
    """The value, and what it holds as a container, a partial function or a closure."""
    yield value
    inner: list[Any] = []
    if isinstance(value, list | tuple | dict):
        inner += value.values() if isinstance(value, dict) else value
    elif isinstance(value, partial):
        inner += [value.func, *value.args, *value.keywords.values()]
    elif isinstance(value, FunctionType):
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # it is empty
                inner.append(cell.cell_contents)
    for item in inner if depth < _MOST_NESTING else ():
        yield from _held_by(item, depth + 1)


def report_hidden_layers(model: Module, left: set[Module], report: Report) -> None:
    """Names the modules that can reach a plain product by a way that conversion cannot follow."""
    known, machinery = set(model.modules()), {*vars(Module()), "forward", "_compiled_call_impl"}

    def is_hidden(held: Any) -> bool:
        if isinstance(held, MethodType):
            owner: Any = held.__self__
            return held.__func__ is Linear.forward and (owner not in known or type(owner).forward is not Linear.forward)
        inside = list(held.modules()) if isinstance(held, Module) and held not in known else []
        return model not in inside and any(type(inner) is Linear and inner not in known for inner in inside)

    for name, module in model.named_modules():
        attributes = {} if module in left else vars(module)
        for attribute in sorted(attributes.keys() - machinery):
            if any(map(is_hidden, _held_by(attributes[attribute], 0))):
                report.add(name, f'its "{attribute}" holds a Linear that is no submodule, or the old forward of one')


def report_weight_reads(model: Module, layers: Collection[Module], left: set[Module], report: Report) -> None:
    names = {module: name for name, module in model.named_modules()}
    paths_of = cache(weights_read_by)
    for module, name in names.items():
        if module in left or not any(inner in layers for inner in module.modules() if inner is not module):
            continue
        cls: Any = type(module)
        outcome = "and no layer quantizes that product"
        for path in sorted(paths_of(cls), key=str):
            layer: Any = module
            for attribute in path or ():
                layer = getattr(layer, attribute, None)
            if path is None:
                report.add(name, f"{cls.__name__} may use the weight of a layer inside it directly, {outcome}")
            elif isinstance(layer, Module) and layer in layers:
                report.add(names[layer], f"{cls.__name__} can use its weight directly, {outcome}")
