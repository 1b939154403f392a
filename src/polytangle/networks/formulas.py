"""Formulas such as `sin(angle)` as further variables of a polynomial.

Their text comes from callers and from model files. It is parsed and then interpreted node by node,
and never evaluated: only numbers, known names, arithmetic and the functions below pass.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from polytangle.base import FAR, Array, Indices, InputError
from polytangle.networks.network import Network

MAX_LENGTH, MAX_POWER = 200, 16
Functions = Mapping[str, Callable[[Array], Array]]
NUMBER = "number"  # the key of the function that makes a constant. A formula cannot call it.
TINY = 1e-200  # roots and fractional powers take no less, so that a tank may run empty
FUNCTIONS: Functions = {  # in the operations that a program has
    "sin": np.sin,
    "cos": lambda x: np.sin(x + np.pi / 2),
    "tan": lambda x: np.sin(x) / np.sin(x + np.pi / 2),
    "exp": np.exp,
    "log": np.log,
    "sqrt": lambda x: np.sqrt(np.maximum(x, TINY)),
    "tanh": lambda x: 1 - 2 / (np.exp(2 * x) + 1),
    "abs": lambda x: np.maximum(x, 0 - x),
}
ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


@lru_cache(maxsize=256)
def parse(text: str) -> ast.expr:
    """Return the syntax tree of a formula, in which `^` is a power too."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"The formula {text!r:.40} is past {MAX_LENGTH} characters. Shorten it.")
    try:
        return ast.parse(text.strip().replace("^", "**"), mode="eval").body
    except (SyntaxError, ValueError):
        raise InputError(f"{text!r} is no formula. Write one such as 'x/(1+x)'.") from None


def evaluate(
    node: ast.expr, values: Mapping[str, Array], functions: Functions = FUNCTIONS
) -> Array:
    """Interpret a parsed formula on arrays, traced arrays or, with their `functions`, symbols."""

    def of(part: ast.expr) -> Array:
        return evaluate(part, values, functions)

    match node:
        case ast.Name(name) if name in values:
            return values[name]
        case ast.Constant(int(number) | float(number)) if number < FAR:
            return functions.get(NUMBER, np.asarray)(float(number))  # type: ignore[arg-type]
        case ast.UnaryOp(ast.USub(), part):
            return -1 * of(part)
        case ast.BinOp(left, ast.Pow(), right):
            return _power(of(left), right, of, functions)
        case ast.BinOp(left, operation, right) if type(operation) in ARITHMETIC:
            return ARITHMETIC[type(operation)](of(left), of(right))
        case ast.Call(ast.Name(name), [argument], []) if name in FUNCTIONS:
            return functions[name](of(argument))
    raise InputError(
        f"{ast.unparse(node)!r} is not allowed in a formula. Use the channels' names, numbers, "
        f"+ - * / ** and {', '.join(FUNCTIONS)}."
    )


def _power(
    base: Array, exponent: ast.expr, of: Callable[[ast.expr], Array], functions: Functions
) -> Array:
    """A small whole power is a product, and so also takes a negative base."""
    match exponent:
        case ast.Constant(int(count)) if count <= MAX_POWER:
            return base**count
        case ast.UnaryOp(ast.USub(), positive):
            return 1 / _power(base, positive, of, functions)
    base = np.maximum(base, TINY) if functions is FUNCTIONS else base
    return functions["exp"](of(exponent) * functions["log"](base))


def spelled(formula: str, names: Sequence[str], constants: Array) -> str:
    """Write a formula of `WithFeatures` in the variables' names, with its constants."""

    def word(found: re.Match[str]) -> str:
        return names[int(found[2])] if found[1] == "x" else f"{constants[int(found[2])]:.6g}"

    return re.sub(r"\b([xc])(\d+)\b", word, formula.replace(" ", ""))


def product_text(powers: Indices, factors: Sequence[str]) -> str:
    """Write a monomial, such as `x**2*y`."""
    parts = []
    for power, factor in zip(powers, factors, strict=True):
        simple = not re.search(r"[-+*/]", re.sub(r"\(.*\)|\[.*\]", "", factor))
        if power:
            base = factor if simple or powers.sum() == 1 else f"({factor})"
            parts.append(base if power == 1 else f"{base}**{power}")
    return "*".join(parts) or "1"


@dataclass(frozen=True, eq=False)
class WithFeatures:
    """A network of the variables, followed by formulas of them.

    A formula names the variables x0, x1, ..., and sees them as `zero + unit * x`, in the data's
    units. It names its fitted constants, which are the weights here, c0, c1, ...
    """

    network: Network
    formulas: tuple[str, ...]
    zero: Array
    unit: Array
    weights: tuple[Array, ...]

    @property
    def n_variables(self) -> int:
        return len(self.unit)

    @property
    def order(self) -> int:
        return self.network.order  # type: ignore[attr-defined]

    def extended(self, x: Array) -> Array:
        """Return the variables and then the features."""
        measured, [constants] = self.zero + self.unit * x, self.weights
        values = {f"x{k}": measured[:, k] for k in range(self.n_variables)}
        values |= {f"c{k}": constants[k : k + 1] for k in range(len(constants))}
        features = [evaluate(parse(text), values) for text in self.formulas]
        return np.concatenate([x, np.stack(features, axis=1)], axis=1)

    def __call__(self, x: Array) -> Array:
        return self.network(self.extended(x))
