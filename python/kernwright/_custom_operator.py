"""`Kernel.operator`: a PyTorch custom operator, made from a kernel's signature."""

import itertools
import keyword
from collections.abc import Callable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch

from ._frameworks import torch_type_name
from ._kernel import Kernel
from ._operator import define, fake_call
from ._signature import Argument, Signature

Backward = Callable[..., Mapping[str, Any]]

_NAMESPACE = "kernwright_user"
_taken: set[str] = set()


def _free_name(signature: Signature) -> str:
    """The same in every run of a program. Defining a name again would break the operator that has it."""
    stem = f"{signature.name}_{signature.revision[:8]}"
    name = next(name for number in itertools.count() if (name := f"{stem}_{number}") not in _taken)
    _taken.add(name)
    return name


def _schema_name(arg: Argument) -> str:
    """PyTorch cannot parse or pass an argument named `in` or `self`, so it knows those as `in_arg` and `self_arg`."""
    return f"{arg.name}_arg" if keyword.iskeyword(arg.name) or arg.name == "self" else arg.name


def _declare(arg: Argument, number: int, can_default: bool) -> str:
    name = _schema_name(arg)
    if arg.role == "scalar":
        kind = "float" if arg.dtype[0] == "f" else "SymInt"
        default = float(arg.default or 0) if kind == "float" else arg.default
        return f"{kind} {name}" + (f"={default!r}" if can_default else "")
    kind = f"Tensor(a{number}!)" if arg.role == "inout" else "Tensor"
    return f"{kind}? {name}=None" if arg.optional else f"{kind} {name}"


def _schema(parameters: list[Argument], result_count: int) -> str:
    """Only the last parameters can have defaults."""
    needed = [number for number, arg in enumerate(parameters) if not arg.optional and not arg.has_default]
    declared = [_declare(arg, number, number > max(needed, default=-1)) for number, arg in enumerate(parameters)]
    results = "Tensor" if result_count == 1 else f"({', '.join(['Tensor'] * result_count)})"
    return f"({', '.join(declared)}) -> {results}"


def _readable(arg: Argument, value: Any) -> Any:
    """A gradient, or what a compiler has made, may have any strides. Only a copy of an input can mend those."""
    if arg.role != "input" or not isinstance(value, torch.Tensor) or value.is_contiguous():
        return value
    return value if value[(slice(1),) * arg.stride_count].is_contiguous() else value.contiguous()


def _register_backward(defined: Any, parameters: list[Argument], outputs: list[str], backward: Backward) -> None:
    names = [arg.name for arg in parameters]

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        values = dict(zip(names + outputs, (*inputs, *(output if isinstance(output, tuple) else (output,)))))
        ctx.tensor_names = [name for name, value in values.items() if isinstance(value, torch.Tensor)]
        ctx.others = {name: value for name, value in values.items() if name not in ctx.tensor_names}
        ctx.save_for_backward(*(values[name] for name in ctx.tensor_names))

    def differentiate(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        found = backward(SimpleNamespace(**ctx.others, **dict(zip(ctx.tensor_names, ctx.saved_tensors))), *gradients)
        if not isinstance(found, Mapping) or not found.keys() <= set(names):
            raise TypeError(f"backward must return a dict of gradients, under names among {', '.join(names)}")
        return tuple(found.get(name) if needed else None for name, needed in zip(names, ctx.needs_input_grad))

    defined.register_autograd(differentiate, setup_context=save)


def make(kernel: Kernel, backward: Backward | None, fixed: dict[str, Any]) -> Any:
    signature = kernel._signature
    for name in fixed:
        if name not in signature.dimensions and not signature.is_variant(name):
            raise TypeError(f'{signature.name} has no dimension "{name}" (it has: {", ".join(signature.dimensions)})')
        if name in signature.arguments:
            raise TypeError(f'"{name}" is an argument of {signature.name}, so it cannot be fixed')
    if backward is not None and not callable(backward):
        raise TypeError(f"backward must be a function, not {backward!r}")
    fixed = {name: torch_type_name(value) if isinstance(value, torch.dtype) else value for name, value in fixed.items()}
    arguments = signature.arguments.values()
    parameters = sorted((arg for arg in arguments if arg.role != "output"), key=lambda arg: arg.optional)
    by_name = {_schema_name(arg): arg for arg in parameters}
    outputs = [arg.name for arg in arguments if arg.role == "output" and not arg.optional]
    mutated = tuple(_schema_name(arg) for arg in parameters if arg.role == "inout")
    if backward is not None and mutated:
        raise TypeError(f'{signature.name} changes "{mutated[0]}" in place, so PyTorch allows it no backward')

    def call(run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if len(args) > len(parameters):
            raise TypeError(f"{signature.name} takes {len(parameters)} arguments, not {len(args)}")
        named = {arg.name: _readable(arg, value) for arg, value in zip(parameters, args)}
        for name, value in kwargs.items():
            if name not in by_name or by_name[name].name in named:
                raise TypeError(f'"{name}" is given twice, or is not among {", ".join(by_name)}')
            named[by_name[name].name] = _readable(by_name[name], value)
        return run(**named, **fixed)

    name, schema = f"{_NAMESPACE}::{_free_name(signature)}", _schema(parameters, len(outputs))
    defined = define(name, schema, mutated, partial(call, kernel), partial(call, partial(fake_call, kernel)))
    if backward is not None:
        _register_backward(defined, parameters, outputs, backward)
    return defined
