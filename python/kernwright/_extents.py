"""The expressions that give a tensor's extents: their values, and the dimension that a value implies."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "cdiv": lambda a, b: -(-a // b),
    "min": min,
    "max": max,
}

Shape = dict[str, Any]


def evaluate(expression: Any, shape: Shape) -> Any:
    if isinstance(expression, list):
        name, left, right = expression
        return _OPERATORS[name](evaluate(left, shape), evaluate(right, shape))
    return shape[expression] if isinstance(expression, str) else expression


def unknowns(expression: Any, shape: Shape) -> list[str]:
    """The dimensions in it that the shape lacks, each as often as it occurs."""
    if isinstance(expression, list):
        return unknowns(expression[1], shape) + unknowns(expression[2], shape)
    return [expression] if isinstance(expression, str) and expression not in shape else []


def _divisor(expression: Any, dimensions: Mapping[str, Mapping[str, Any]]) -> Any:
    """A number that divides it at every shape."""
    if isinstance(expression, list):
        name, left, right = expression
        return _divisor(left, dimensions) * _divisor(right, dimensions) if name == "*" else 1
    return dimensions[expression].get("multiple_of", 1) if isinstance(expression, str) else expression


def solve(expression: Any, extent: Any, shape: Shape, dimensions: Mapping[str, Mapping[str, Any]]) -> Any:
    """The only value of its one unknown that could give this extent, or None if there may be several."""
    if not isinstance(expression, list):
        return extent
    name, left, right = expression
    is_left = bool(unknowns(left, shape))
    inner, other = (left, evaluate(right, shape)) if is_left else (right, evaluate(left, shape))
    if name == "+":
        extent = extent - other
    elif name == "-":
        extent = extent + other if is_left else other - extent
    elif name == "*" and other != 0:
        extent = extent // other
    elif name in ("//", "cdiv") and is_left and other != 0 and _divisor(inner, dimensions) % other == 0:
        extent = extent * other
    else:
        return None
    return solve(inner, extent, shape, dimensions)
