"""Checks a call once for its layout, and writes the recipe by which python/layout.c serves every size of it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from . import _runtime, _tuning
from ._array import common_device, describe
from ._extents import evaluate, solve
from ._frameworks import Framework, framework_of
from ._runtime import Resolution, state
from ._signature import Shape, Signature, spell, spell_variant
from ._tuner import Job

Values = tuple[Any, ...]
Sizes = tuple[int, ...]

_TENSOR, _INT, _FLOAT = 1, 2, 3  # kw_arg_kind
_SCALAR_KINDS = {"f32": _FLOAT, "f64": _FLOAT, "u64": 4}  # KW_PY_UNSIGNED; the others are _INT
_NOWHERE = -1


class Recipe(NamedTuple):
    """The fields of kw_py_layout, whose header explains the first five."""

    dims: tuple[tuple[str, int, int, int], ...]
    checks: tuple[tuple[int, int, int], ...]
    arguments: tuple[tuple[str, int, int], ...]
    outputs: tuple[tuple[Sizes, Any], ...]
    results: tuple[int, ...]
    byte_type: Any  # of the workspace
    derive: Callable[[Sizes], Sizes] | None  # all the sizes, from what `dims` finds
    choose: Callable[[Values, Sizes], tuple[Resolution, object, Sizes, Sizes, bool]]
    allocator: Callable[[], Callable[[Sizes, Sizes, Any], Any]]
    stream: Callable[[], int]
    after: Callable[[Values, Any], None] | None  # is given the workspace too, after each launch


class _Layout:
    def __init__(self, source: str, signature: Signature, names: list[str], values: Values) -> None:
        self._source, self._signature = source, signature
        self._types = set(map(type, values))  # kept alive, since the layout's name holds their addresses
        self._positions = {name: i for i, name in enumerate(names) if values[i] is not None}
        self._shape, arrays, self._solved = signature.infer_call(names, values, describe)
        self._arrays = list(arrays)
        self._device = common_device(arrays)
        first = self._arrays[0]
        self._framework: Framework = framework_of(values[self._positions[first]], first, self._device)
        self._written = [self._positions[name] for name in arrays if signature.arguments[name].role != "input"]
        self._sizes: list[Any] = list(signature.run_time)  # as expressions
        self._value_count = len(values)
        is_named = signature.is_variant("variant") and "variant" in self._positions
        self._variant = spell_variant(values[self._positions["variant"]]) if is_named else ""

    def recipe(self) -> Recipe:
        signature, framework = self._signature, self._framework
        outputs = signature.outputs(self._shape)
        fresh = [output for output in outputs if output.name not in self._positions]
        positions = self._positions | {output.name: self._value_count + i for i, output in enumerate(fresh)}
        allocations = tuple(
            (tuple(map(self._extent, output.extents)), framework.dtype(signature.describe(output, self._shape).dtype))
            for output in fresh
        )
        checks = tuple(
            (positions[name], axis, self._size(extent))
            for name in self._arrays
            for axis, extent in enumerate(signature.arguments[name].extents)
            if signature.varies(extent)
        )
        derived = self._sizes[len(signature.run_time) :]
        return Recipe(
            dims=tuple(map(self._dim, signature.run_time)),
            checks=checks,
            arguments=self._arguments(positions),
            outputs=allocations,
            results=tuple(positions[output.name] for output in outputs),
            byte_type=framework.dtype("u8"),
            derive=partial(self._derive, derived) if derived else None,
            choose=self._choose,
            allocator=framework.allocator(),
            stream=framework.stream_getter(),
            after=framework.after_launch(self._written),
        )

    def _size(self, expression: Any) -> int:
        if expression not in self._sizes:
            self._sizes.append(expression)
        return self._sizes.index(expression)

    def _extent(self, expression: Any) -> int:
        if self._signature.varies(expression):
            return ~self._size(expression)
        return self._evaluate([expression], self._shape)[0]

    def _dim(self, name: str) -> tuple[str, int, int, int]:
        if name in self._positions:
            return name, self._positions[name], _NOWHERE, 0
        for array in self._arrays:
            if name in (extents := self._signature.arguments[array].extents):
                return name, self._positions[array], extents.index(name), 0
        for solved in self._solved:
            if solved.dimension == name:
                return name, self._positions[solved.array], solved.axis, 0
        return name, _NOWHERE, _NOWHERE, self._shape[name]

    def _derive(self, derived: list[Any], found: Sizes) -> Sizes:
        """Where a dimension is solved for, `found` holds the extent that shows it. () has the call checked afresh."""
        signature, shape = self._signature, self._shape_at(found)
        for name, array, axis in self._solved:
            if name in signature.run_time:
                extent = shape.pop(name)
                shape[name] = solve(signature.arguments[array].extents[axis], extent, shape, signature.dimensions)
                if shape[name] is None or shape[name] < 0:
                    return ()
        return tuple([shape[name] for name in signature.run_time]) + self._evaluate(derived, shape)

    def _arguments(self, positions: dict[str, int]) -> tuple[tuple[str, int, int], ...]:
        passed = []
        for name, argument in self._signature.arguments.items():
            if argument.role != "scalar":
                if name in positions or not argument.optional:
                    passed.append((name, _TENSOR, positions.get(name, _NOWHERE)))
            elif name in positions:
                passed.append((name, _SCALAR_KINDS.get(argument.dtype, _INT), positions[name]))
            elif not argument.has_default:
                raise TypeError(f'"{name}" must be a number, not None')
        return tuple(passed)

    def _shape_at(self, dims: Sizes) -> Shape:
        return self._shape | dict(zip(self._signature.run_time, dims))

    def _evaluate(self, expressions: list[Any], shape: Shape) -> Sizes:
        extents = tuple([evaluate(expression, shape) for expression in expressions])
        if min(extents) < 0:
            raise ValueError(f"at {spell(shape)} an argument of {self._signature.name} has a negative extent")
        return extents

    def _choose(self, values: Values, dims: Sizes) -> tuple[Resolution, object, Sizes, Sizes, bool]:
        """The kernel, its bucket's least and greatest dimensions, and whether later calls in it may skip asking."""
        signature, shape = self._signature, self._shape_at(dims)
        block = None if self._variant else _tuning.current_block()
        if block and 0 not in dims and not self._framework.is_capturing():
            steering = {n: values[self._positions[n]] for n in self._arrays if signature.arguments[n].steers}
            job = Job(self._source, signature, shape, state.profile, self._device, self._framework)
            resolution, handle, is_final = block.resolve(job, steering)
        else:
            resolution, handle = _runtime.resolve(self._source, spell(shape), self._device, self._variant)
            is_final = not block or (resolution.origin == "winner" and resolution.profile == state.profile)
        signature.check_revision(self._source, resolution.revision)
        return resolution, handle, *signature.bounds(resolution.key), is_final


def learn(source: str, signature: Signature, names: list[str], values: Values) -> Recipe:
    """Raises for a call that is wrong, naming the argument."""
    return _Layout(source, signature, names, values).recipe()
