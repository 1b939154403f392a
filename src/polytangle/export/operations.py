"""How each operation of a schedule is spelt in each target, and how it is differentiated."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polytangle.base import Array

Pullback = Callable[[Array, Array, Array, Array], tuple[Array, ...]]


class Operation(NamedTuple):
    """z = a op b. A function of one argument ignores b."""

    c: str  # {f} is the suffix of the float32 functions
    matlab: str
    onnx: str
    casadi: str
    pullback: Pullback  # from g, the derivative by z, and a, b and z, to those by a and b


def _function(name: str, pullback: Pullback) -> Operation:
    return Operation(name + "{f}({a})", name + "({a})", name.title(), name, pullback)


def _selection(g: Array, a: Array, b: Array, z: Array) -> tuple[Array, Array]:
    by_a = g * (z == a)
    return by_a, g - by_a


def _rotation(g: Array, a: Array, b: Array, z: Array) -> tuple[Array, Array]:
    share = g / (a * a + b * b)
    return share * b, -1 * share * a


# A clamp turns a NaN from an overflow into its bound b, as the interpreter does. So in ONNX, whose
# Min and Max pass NaN on, it is a comparison that selects an operand.
SELECTIONS = np.fmin, np.fmax
OPERATIONS: dict[np.ufunc, Operation] = {
    np.multiply: Operation(
        "{a} * {b}", "{a} .* {b}", "Mul", "times", lambda g, a, b, z: (g * b, g * a)
    ),
    np.divide: Operation(
        "{a} / {b}", "{a} ./ {b}", "Div", "rdivide", lambda g, a, b, z: (g / b, -1 * g * z / b)
    ),
    np.add: Operation("{a} + {b}", "{a} + {b}", "Add", "plus", lambda g, a, b, z: (g, g)),
    np.subtract: Operation(
        "{a} - {b}", "{a} - {b}", "Sub", "minus", lambda g, a, b, z: (g, -1 * g)
    ),
    np.positive: Operation("{a}", "{a}", "Identity", "SX", lambda g, a, b, z: (g,)),
    np.fmin: Operation("{a} < {b} ? {a} : {b}", "min({a}, {b})", "Less", "fmin", _selection),
    np.fmax: Operation("{a} > {b} ? {a} : {b}", "max({a}, {b})", "Greater", "fmax", _selection),
    np.sqrt: _function("sqrt", lambda g, a, b, z: (0.5 * g / z,)),
    np.sin: _function("sin", lambda g, a, b, z: (g * np.cos(a),)),
    np.exp: _function("exp", lambda g, a, b, z: (g * z,)),
    np.log: _function("log", lambda g, a, b, z: (g / a,)),
    np.arctan2: Operation("atan2{f}({a}, {b})", "atan2({a}, {b})", "Atan", "atan2", _rotation),
}

# Only derivatives use these, and those are written only as C.
C_OPERATIONS = {op: spelling.c for op, spelling in OPERATIONS.items()}
C_OPERATIONS |= {np.equal: "{a} == {b}", np.cos: "cos{f}({a})"}
