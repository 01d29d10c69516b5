"""Finds modules whose forward pass takes a layer's `.weight` for itself, which no conversion of the layer can reach.

It reads bytecode, so that the model needs neither inputs nor source files, and is left as it was.
"""

import dis
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType

# Of a weight, these tell nothing about its values.
_METADATA = {"dtype", "device", "shape", "size", "ndim", "dim", "numel", "is_cuda", "is_meta", "requires_grad"}
# Its only reads are on a path that the converters turn off.
_HARMLESS_MODULE = "torch.nn.modules.transformer"

# The attributes that lead from a module to one of its layers; None for a layer that only running the code would name.
LayerPath = tuple[str, ...] | None


def _chains(code: CodeType) -> Iterator[list[str]]:
    """Each `a.b.c`, in order. One that starts with no variable, such as `a[0].b`, starts with ""."""
    chain = [""]
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chain.append(step.argval)
        elif step.opname not in ("EXTENDED_ARG", "PUSH_NULL"):
            yield chain
            loads_variable = any(word in step.opname for word in ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL"))
            name = step.argval if loads_variable else ""
            chain = [name[-1] if isinstance(name, tuple) else name]  # from Python 3.13, one step may load two
    yield chain
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _chains(constant)


def _as_function(member: object) -> FunctionType | None:
    member = member.fget if isinstance(member, property) else member
    member = inspect.unwrap(member) if isinstance(member, FunctionType | staticmethod) else None
    return member if isinstance(member, FunctionType) and member.__module__ != _HARMLESS_MODULE else None


def _methods(cls: type, name: str) -> list[FunctionType]:
    """Those of base classes too, which `super()` may reach."""
    return [method for base in cls.__mro__ if (method := _as_function(vars(base).get(name)))]


def _reads_values(chain: list[str], previous: list[str]) -> bool:
    if "weight" not in chain[1:] or previous == ["isinstance"]:
        return False
    return _METADATA.isdisjoint(chain[chain.index("weight", 1) :])


def weights_read_by(cls: type) -> set[LayerPath]:
    """Looks at `forward`, and at the methods and the functions of the same file that it uses."""
    found: set[LayerPath] = set()
    functions = _methods(cls, "forward")
    for function in functions:  # which grows
        previous = [""]
        for chain in _chains(function.__code__):
            if _reads_values(chain, previous):
                found.add(tuple(chain[1 : chain.index("weight", 1)]) if chain[0] == "self" else None)
            used = _methods(cls, chain[1]) if chain[0] == "self" and len(chain) > 1 else []
            helper = _as_function(function.__globals__.get(chain[0]))
            if helper and helper.__module__ == function.__module__:
                used.append(helper)
            functions.extend([other for other in used if other not in functions])
            previous = chain
    return found
