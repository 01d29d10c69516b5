"""Calling a kernel. All checks happen once for each layout of arguments; a later call only allocates and launches."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from . import _layout, _native, _runtime
from ._frameworks import Framework, framework_of
from ._layout import Array
from ._runtime import Resolution, state
from ._signature import Shape, Signature, spell

_TENSOR, _INT, _FLOAT = 1, 2, 3  # kw_arg_kind
_MOST_LAYOUTS = 4096


@dataclass(frozen=True, slots=True)
class _Form:
    """One way to write a call: so many positional arguments, then these keywords."""

    names: list[str]
    kinds: bytes
    prepared: dict[bytes, object] = field(default_factory=dict)
    types: set[type] = field(default_factory=set)  # kept alive, since layouts hold their addresses


class Kernel:
    """Takes its inputs and scalars in declared order or by name, and returns its outputs: one array, or a tuple.

    Optional arguments, outputs to write into, and dimensions that no array shows are passed by name.
    """

    def __init__(self, name_or_path: str | os.PathLike[str]) -> None:
        name = os.fspath(name_or_path)
        self._source = os.path.abspath(name) if "/" in name or "." in name else name
        self._signature = Signature(_native.signature(_runtime.handle(), os.fsencode(self._source)))
        self._forms: dict[tuple[Any, ...], _Form] = {}

    def __repr__(self) -> str:
        return f"<kernwright.Kernel {self._signature.name}({', '.join(self._signature.positional)})>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        values = (*args, *kwargs.values()) if kwargs else args
        form = self._forms.get((len(args), *kwargs)) or self._add_form(len(args), list(kwargs))
        result = _native.run(form.prepared, form.kinds, values, state.epoch)
        if result is NotImplemented:
            _, prepared, epoch = self._prepare(form, values)
            result = _native.run(prepared, form.kinds, values, epoch)
        return result

    def resolve(self, /, *args: Any, **kwargs: Any) -> Resolution:
        """What this call would run, loaded and ready. It launches nothing."""
        return self._prepare(self._add_form(len(args), list(kwargs)), (*args, *kwargs.values()))[0]

    def _add_form(self, count: int, keywords: list[str]) -> _Form:
        signature = self._signature
        if count > len(signature.positional):
            raise TypeError(f"{self!r} takes {len(signature.positional)} positional arguments, not {count}")
        names, kinds = signature.positional[:count] + keywords, bytearray()
        for name in names:
            if names.count(name) > 1:
                raise TypeError(f'"{name}" is given twice')
            if name in signature.arguments:
                kinds.append(_layout.NUMBER if signature.arguments[name].role == "scalar" else _layout.ARRAY)
            elif name in signature.dimensions:
                kinds.append(_layout.OPTION)
            else:
                known = ", ".join({**signature.arguments, **signature.dimensions})
                raise TypeError(f'{signature.name} has no argument or dimension "{name}" (it has: {known})')
        for name in signature.positional:
            if name not in names and not signature.arguments[name].has_default:
                raise TypeError(f'{self!r} needs "{name}"')
        return self._forms.setdefault((count, *keywords), _Form(names, bytes(kinds)))

    def _infer(
        self, form: _Form, values: tuple[Any, ...], describe: Callable[[str, Any], Array]
    ) -> tuple[Shape, dict[str, Array]]:
        """The call's shape, and its arrays by name."""
        arrays: dict[str, Array | None] = {}
        options: Shape = {}
        for name, kind, value in zip(form.names, form.kinds, values):
            if kind == _layout.ARRAY:
                arrays[name] = None if value is None else describe(name, value)
            elif kind == _layout.OPTION and value is not None:
                options[name] = value
        return self._signature.infer(arrays, options), {name: array for name, array in arrays.items() if array}

    def _outputs_like(self, describe: Callable[[str, Any], Array], /, *args: Any, **kwargs: Any) -> list[Array]:
        """What a call would return, for tensors that have no memory."""
        shape, _ = self._infer(self._add_form(len(args), list(kwargs)), (*args, *kwargs.values()), describe)
        return [self._signature.describe(output, shape) for output in self._signature.outputs(shape)]

    def _prepare(self, form: _Form, values: tuple[Any, ...]) -> tuple[Resolution, dict[bytes, object], int]:
        """Also returns the prepared call and its epoch, since another thread may outdate the cached one at once."""
        shape, arrays = self._infer(form, values, _describe)
        device, named = _common_device(arrays), dict(zip(form.names, values))
        first = next(iter(arrays))
        framework = framework_of(named[first], first, device)

        wants_tuning = state.tuning_depth > 0 and all(shape[name] != 0 for name in self._signature.run_time)
        postponed = wants_tuning and framework.is_capturing()
        if wants_tuning and not postponed:
            steering = [name for name in arrays if self._signature.arguments[name].steers]
            _runtime.tune_if_needed(
                self._source,
                self._signature.default_profile,
                spell(shape),
                device,
                lambda: {n: (arrays[n], framework.download(named[n])) for n in steering},
            )
        epoch = -1 if postponed else state.epoch
        resolution = _runtime.resolve(self._source, spell(shape), device)
        if resolution.revision != self._signature.revision:
            raise _native.Error(f"{self._source} has changed since it was loaded; call kernwright.load again")

        call = self._bind(form.names, named, shape, arrays, framework, resolution, epoch)
        prepared = {_native.layout(form.kinds, values): call}
        if len(form.prepared) >= _MOST_LAYOUTS:
            form.prepared.clear()
        form.types.update(map(type, values))
        form.prepared.update(prepared)
        return resolution, prepared, epoch

    def _bind(
        self,
        names: list[str],
        named: dict[str, Any],
        shape: Shape,
        arrays: dict[str, Array],
        framework: Framework,
        resolution: Resolution,
        epoch: int,
    ) -> object:
        signature = self._signature
        positions = {name: i for i, name in enumerate(names) if named[name] is not None}
        overwritten = [positions[name] for name in arrays if signature.arguments[name].role != "input"]
        fresh: list[Array] = []
        for output in signature.outputs(shape):
            if output.name not in positions:
                positions[output.name] = len(names) + len(fresh)
                fresh.append(signature.describe(output, shape))

        entries: list[tuple[str, int, int, tuple[int, ...]]] = [(n, _INT, -1, (shape[n],)) for n in signature.run_time]
        for name, argument in signature.arguments.items():
            if argument.role == "scalar" and name in positions:
                entries.append((name, _FLOAT if argument.dtype.startswith("f") else _INT, positions[name], ()))
            elif argument.role != "scalar" and (name in positions or not argument.optional):
                entries.append((name, _TENSOR, positions.get(name, -1), arrays[name].strides if name in arrays else ()))
            elif argument.role == "scalar" and not argument.has_default:
                raise TypeError(f'"{name}" must be a number, not None')
        results = [positions[output.name] for output in signature.outputs(shape)]

        def finish(workspace_bytes: int) -> Any:
            allocate = framework.allocator([*fresh, Array("u8", (workspace_bytes,))] if workspace_bytes else fresh)
            return allocate, framework.stream_getter(), _picker(results, overwritten, framework)

        return _native.prepare(resolution._handle, tuple(entries), epoch, finish)


def _picker(results: list[int], overwritten: list[int], framework: Framework) -> Callable[[tuple[Any, ...]], Any]:
    """Picks a call's results from its values and what it allocated, and tells the framework what else it wrote."""
    pick: Callable[[tuple[Any, ...]], Any] = itemgetter(*results) if results else lambda _: None

    def mark_and_pick(values: tuple[Any, ...]) -> Any:
        for position in overwritten:
            framework.mark_written(values[position])
        return pick(values)

    return mark_and_pick if overwritten else pick


def _describe(name: str, value: Any) -> Array:
    try:
        (array,) = _layout.decode(_native.layout(bytes([_layout.ARRAY]), (value,)))
    except Exception as error:
        raise TypeError(f'"{name}" must be a dense array on a GPU, not this {type(value).__name__}') from error
    assert array is not None
    return array


def _common_device(arrays: dict[str, Array]) -> int:
    if not arrays:
        raise TypeError("the call needs an array, to say which GPU runs it; pass an output by name")
    first, device = next((name, array.device) for name, array in arrays.items())
    for name, array in arrays.items():
        if array.device is None:
            raise ValueError(f'"{name}" is not on a GPU')
        if array.device != device:
            raise ValueError(f'"{name}" is on GPU {array.device}, but "{first}" is on GPU {device}')
    assert device is not None
    return device


def load(name_or_path: str | os.PathLike[str]) -> Kernel:
    """A built-in kernel, a kernel script, or a kernel that the database knows by name."""
    return Kernel(name_or_path)
