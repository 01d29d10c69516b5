"""A kernel's dimensions and arguments, and the shape that a call's arrays imply."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ._array import Array
from ._extents import Shape as Shape
from ._extents import evaluate, solve, unknowns
from ._native import Error


def spell(shape: Shape) -> str:
    return ",".join([f"{name}={value}" for name, value in shape.items()])


def spell_variant(variant: object) -> str:
    """As `--set` takes it."""
    if isinstance(variant, Mapping):
        return spell(
            {name: str(value).lower() if isinstance(value, bool) else value for name, value in variant.items()}
        )
    if not isinstance(variant, str):
        raise TypeError(f'"variant" must be a dict, or text such as "threads=128", not {variant!r}')
    return variant


def _check_option(dimension: dict[str, Any], value: Any) -> None:
    """The runtime would read "8" as a number, but extents are worked out here."""
    if isinstance(value, str) and not isinstance(dimension.get("values", [0])[0], str):
        raise TypeError(f'"{dimension["name"]}" takes no text, such as {value!r}')
    if "values" not in dimension and (isinstance(value, bool) or not hasattr(value, "__index__")):
        raise ValueError(f'"{dimension["name"]}" must be a whole number, not {value!r}')


def _check_limits(dimension: dict[str, Any], value: Any) -> None:
    """The runtime checks these too, but never sees fake tensors. A symbolic size is left to it."""
    name, choices = dimension["name"], dimension.get("values")
    if type(value) is not int and not isinstance(value, str):
        return
    if choices and str(value) not in map(str, choices):
        raise ValueError(f"{name}={value} is not allowed: {name} is one of {', '.join(map(str, choices))}")
    if not choices and value % dimension.get("multiple_of", 1):
        raise ValueError(f"{name}={value} is not allowed: {name} is a multiple of {dimension['multiple_of']}")
    if not choices and not dimension["min"] <= value <= dimension["max"]:
        raise ValueError(
            f"{name}={value} is outside its limits: {name} is from {dimension['min']} to {dimension['max']}"
        )


@dataclass(frozen=True)
class Argument:
    name: str
    role: str
    dtype: str  # a type, or the name of the choice that gives one
    extents: list[Any]
    optional: bool
    has_default: bool
    default: Any
    stride_count: int
    shared: bool
    steers: bool
    points_into: bool


class Solved(NamedTuple):
    """A dimension that an array shows only through an expression, such as segments + 1."""

    dimension: str
    array: str
    axis: int


class Signature:
    def __init__(self, text: str) -> None:
        described = json.loads(text)
        self.name: str = described["name"]
        self.revision: str = described["revision"]
        self.default_profile: str = described.get("default_profile", "default")
        self.has_generators = "default_profile" in described
        self.dimensions: dict[str, dict[str, Any]] = {entry["name"]: entry for entry in described["dimensions"]}
        self.arguments = {
            entry["name"]: Argument(
                entry["name"],
                entry["role"],
                entry["type"],
                entry.get("shape", []),
                entry.get("optional", False),
                "default" in entry,
                entry.get("default"),
                len(entry.get("strides", ())),
                entry.get("shared", False),
                entry.get("steers", False),
                "points_into" in entry,
            )
            for entry in described["arguments"]
        }
        self.positional = [name for name, arg in self.arguments.items() if arg.role != "output" and not arg.optional]
        self.run_time = [name for name, entry in self.dimensions.items() if entry["kind"] in ("bucket", "free")]

    def check_revision(self, source: str, current: str) -> None:
        if current != self.revision:
            raise Error(f"{source} has changed since it was loaded; call kernwright.load again")

    def is_variant(self, keyword: str) -> bool:
        """Whether it names the call's variant. A script may have taken the word for its own use."""
        return keyword == "variant" and keyword not in self.arguments and keyword not in self.dimensions

    def varies(self, expression: Any) -> bool:
        """Whether it depends on a run-time dimension."""
        if isinstance(expression, list):
            return any(map(self.varies, expression[1:]))
        return expression in self.run_time

    def bounds(self, key: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The least values of the run-time dimensions that fall under a key, and the greatest."""
        spans = dict([pair.split("=") for pair in key.split(",") if pair])
        least, most = [], []
        for name in self.run_time:
            dimension = self.dimensions[name]
            ends = spans[name].split("..") if dimension["kind"] == "bucket" else (dimension["min"], dimension["max"])
            least.append(int(ends[0]))
            most.append(int(ends[-1]))
        return tuple(least), tuple(most)

    def infer_call(
        self, names: list[str], values: tuple[Any, ...], describe: Callable[[str, Any], Array]
    ) -> tuple[Shape, dict[str, Array], list[Solved]]:
        """The call's shape, its arrays by name, and the dimensions that were solved for, in that order."""
        arrays: dict[str, Array | None] = {}
        options: Shape = {}
        for name, value in zip(names, values):
            if name not in self.arguments:
                if value is not None and not self.is_variant(name):
                    options[name] = value
            elif self.arguments[name].role != "scalar":
                arrays[name] = None if value is None else describe(name, value)
        shape, solved = self._infer(arrays, options)
        return shape, {name: array for name, array in arrays.items() if array}, solved

    def _infer(self, arrays: Mapping[str, Array | None], options: Shape) -> tuple[Shape, list[Solved]]:
        """Every dimension's value. None for a required array stands for an empty one."""
        shape, sources = dict(options), dict.fromkeys(options, "the call")
        for name, value in options.items():
            _check_option(self.dimensions[name], value)

        def learn(dimension: str, value: Any, source: str) -> None:
            if dimension not in shape:
                shape[dimension], sources[dimension] = value, f'"{source}"'
            elif shape[dimension] != value:
                raise ValueError(f'"{source}" has {dimension}={value}, but {sources[dimension]} has {shape[dimension]}')

        for name, array in arrays.items():
            for dimension, value in self._implied(self.arguments[name], array):
                learn(dimension, value, name)
        solved = self._complete(arrays, shape)
        for name, entry in self.dimensions.items():
            _check_limits(entry, shape[name])
        for name, array in arrays.items():
            self._check(self.arguments[name], array, shape)
        return shape, solved

    def _complete(self, arrays: Mapping[str, Array | None], shape: Shape) -> list[Solved]:
        """Adds the dimensions that no extent names outright. A default is taken only when nothing can be solved."""
        solved = []
        while missing := [name for name in self.dimensions if name not in shape]:
            if found := self._solve_one(arrays, shape):
                solved.append(found)
                continue
            name = next((name for name in missing if self.dimensions[name].keys() & {"values", "default"}), None)
            if name is None:
                raise TypeError(
                    f'the arrays do not show the dimension "{missing[0]}" of {self.name}; pass {missing[0]}=N'
                )
            entry = self.dimensions[name]
            shape[name] = entry["values"][0] if "values" in entry else entry["default"]
        return solved

    def _solve_one(self, arrays: Mapping[str, Array | None], shape: Shape) -> Solved | None:
        for name, array in arrays.items():
            for axis, (expression, extent) in enumerate(
                zip(self.arguments[name].extents, array.extents if array else ())
            ):
                wanted = unknowns(expression, shape)
                if len(wanted) == 1 and (value := solve(expression, extent, shape, self.dimensions)) is not None:
                    shape[wanted[0]] = value
                    return Solved(wanted[0], name, axis)
        return None

    def _implied(self, argument: Argument, array: Array | None) -> list[tuple[str, Any]]:
        named = [(axis, extent) for axis, extent in enumerate(argument.extents) if isinstance(extent, str)]
        if array is None:
            can_be_zero = [name for _, name in named if 0 in self.dimensions[name].get("values", ())]
            return [] if argument.optional or argument.role == "output" else [(name, 0) for name in can_be_zero[:1]]
        if len(array.extents) != len(argument.extents):
            raise ValueError(f'"{argument.name}" has {len(array.extents)} axes; it needs {len(argument.extents)}')
        implied = [(name, array.extents[axis]) for axis, name in named]
        if argument.dtype in self.dimensions:
            if array.dtype not in (allowed := self.dimensions[argument.dtype]["values"]):
                raise TypeError(f'"{argument.name}" is {array.dtype}; it must be {" or ".join(allowed)}')
            implied.append((argument.dtype, array.dtype))
        return [*implied, (argument.name, True)] if argument.optional else implied

    def _check(self, argument: Argument, array: Array | None, shape: Shape) -> None:
        wanted = self.describe(argument, shape)
        if array is None:
            if not argument.optional and argument.role != "output" and 0 not in wanted.extents:
                raise TypeError(f'"{argument.name}" must be an array, not None')
        elif array.dtype != wanted.dtype:
            raise TypeError(f'"{argument.name}" is {array.dtype}; it must be {wanted.dtype}')
        elif array.extents != wanted.extents:
            raise ValueError(f'"{argument.name}" has the shape {array.extents}; it needs {wanted.extents}')

    def describe(self, argument: Argument, shape: Shape) -> Array:
        extents = tuple(evaluate(extent, shape) for extent in argument.extents)
        return Array(shape.get(argument.dtype, argument.dtype), extents)

    def outputs(self, shape: Shape) -> list[Argument]:
        return [
            arg for arg in self.arguments.values() if arg.role == "output" and (not arg.optional or shape[arg.name])
        ]
