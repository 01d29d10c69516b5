"""Turns a few lines around a kernel into a PyTorch custom operator."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch

from ._array import Array
from ._frameworks import torch_dtype, torch_type_name
from ._kernel import Kernel
from ._native import is_plain

# Gives a built-in kernel by name: the real one, or one that only makes empty outputs of the right shapes.
Kernels = Callable[[str], Callable[..., Any]]

_real: Kernels = cache(Kernel)


def choices(kernel: str, dimension: str) -> Any:
    """The values that a built-in kernel's script lists."""
    loaded: Any = _real(kernel)
    return loaded._signature.dimensions[dimension]["values"]


def _describe(_: str, tensor: Any) -> Array:
    return Array(torch_type_name(tensor.dtype), tuple(tensor.shape))


def fake_call(kernel: Kernel, /, *args: Any, **kwargs: Any) -> Any:
    """Makes empty outputs of the right shapes."""
    outputs = kernel._outputs_like(_describe, *args, **kwargs)
    first = next(value for value in (*args, *kwargs.values()) if isinstance(value, torch.Tensor))
    made = tuple(first.new_empty(output.extents, dtype=torch_dtype(output.dtype)) for output in outputs)
    return made[0] if len(made) == 1 else made or None


def _fake(name: str) -> Callable[..., Any]:
    return partial(fake_call, _real(name))  # type: ignore[arg-type]


# While all of these are false, the dispatcher does nothing for plain tensors but call the kernel.
_DISPATCHER_IS_NEEDED = (
    torch._C._len_torch_dispatch_stack,
    torch._C._is_torch_function_mode_enabled,
    torch._C._are_functorch_transforms_active,
    torch._C._is_tracing,
    torch._C._autograd._profiler_enabled,
)
_PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)
_is_compiling, _is_grad_enabled = torch.compiler.is_compiling, torch.is_grad_enabled


class _Operator(torch.library.CustomOpDef):  # type: ignore[misc]
    """A custom operator whose plain eager calls skip the dispatcher, which costs more than the rest of the call."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not _is_compiling():
            values = (*args, *kwargs.values()) if kwargs else args
            flag = "requires_grad" if _is_grad_enabled() else None
            if (
                args
                and is_plain(values, _PLAIN_TENSORS, flag, _DISPATCHER_IS_NEEDED)
                and getattr(args[0], "is_cuda", False)
            ):
                return self._run(*args, **kwargs)
        return self._opoverload(*args, **kwargs)

    def __reduce__(self) -> str:
        """Like a function, it is pickled by name, and is its own copy."""
        return str(self._name)


class _OperatorWithOut(_Operator):
    """No one schema can both return a tensor and write into a given one, so `out=` calls a second operator."""

    def __call__(self, *args: Any, out: torch.Tensor | None = None, **kwargs: Any) -> Any:
        if out is None:
            return _Operator.__call__(self, *args, **kwargs)
        others = self._into(out, *args, **kwargs)
        return (out, *others) if isinstance(others, tuple) else (out, others)


def as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    """Engines declare a cache of packed bytes as any one-byte type."""
    return tensor.view(torch.uint8) if tensor.dtype != torch.uint8 and tensor.element_size() == 1 else tensor


def define(name: str, schema: str, mutates: tuple[str, ...], real: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    def run(*args: Any, **kwargs: Any) -> Any:  # PyTorch wants a function
        return real(*args, **kwargs)

    defined = torch.library.custom_op(name, run, mutates_args=mutates, schema=schema)
    defined.register_fake(fake)
    defined.__class__, defined._run = _Operator, real
    return defined


def _define_into(name: str, schema: str, body: Callable[..., Any]) -> Any:
    """The operator that writes the first of its results into its first argument, and returns the others."""

    def into(kernels: Kernels, out: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        _, *others = body(kernels, *args, **kwargs, out=out)
        return others[0] if len(others) == 1 else tuple(others)

    schema = "(Tensor(a!) out, " + schema[1:].replace("-> (Tensor, ", "-> (")
    return define(f"{name}_into", schema, ("out",), partial(into, _real), partial(into, _fake))


def operator(
    schema: str, mutates: tuple[str, ...] = (), takes_out: bool = False
) -> Callable[[Callable[..., Any]], Any]:
    """The decorated function takes `Kernels` and then the schema's arguments, and serves for fake tensors too.

    With `takes_out`, it has several results, and also takes `out`: None, or where to write the first of them.
    """

    def decorate(body: Callable[..., Any]) -> Any:
        name = f"kernwright::{body.__name__}"
        defined = define(name, schema, mutates, partial(body, _real), partial(body, _fake))
        defined.__module__, defined.__doc__ = body.__module__, body.__doc__
        if takes_out:
            defined.__class__, defined._into = _OperatorWithOut, _define_into(name, schema, body)
        return defined

    return decorate
