"""Run a schedule on symbols: to one expanded polynomial, or to named steps."""

import operator
from collections.abc import Callable, Sequence
from math import comb

import numpy as np
import sympy
from sympy import Expr

from polytangle.export.schedule import Schedule
from polytangle.program import interpreter as op

UNREACHED = 1e40  # a clamp this far out only guards against overflow
ARITHMETIC = {op.MULTIPLY: operator.mul, op.ADD: operator.add, op.SUBTRACT: operator.sub}
ARITHMETIC |= {op.DIVIDE: operator.truediv, op.COPY: lambda a, b: a}
CLAMPS = {op.MINIMUM: sympy.Min, op.MAXIMUM: sympy.Max}


def extent(s: Schedule) -> tuple[float, float]:
    """The degree and the most terms while no clamp acts: infinite if the step is no polynomial."""
    read = np.concatenate([x.ravel() for stage in s.stages for x in (stage.a, stage.b)])
    n = int(np.isin(len(s.constants) + np.arange(s.n_state + s.n_inputs), read).sum())
    degrees = np.where(np.arange(s.size) < len(s.constants), 0.0, 1.0)
    for code, out, *operands in s.stages:
        a, b = (degrees[x] for x in operands)
        if code == op.MATMUL:
            degrees[out] = (a[:, :, None] + b).max(axis=1)
        elif code in (op.DIVIDE, op.SQRT, *CLAMPS):
            degrees[out] = np.where(b > 0, np.inf, a)
        else:
            degrees[out] = a + b if code == op.MULTIPLY else np.maximum(a, b)
    degree = degrees[s.results].max()
    return degree, comb(n + int(degree), n) if degree < np.inf else np.inf


def multiplications(s: Schedule) -> int:
    counts = {op.MULTIPLY: lambda a, b: a.size, op.MATMUL: lambda a, b: a.size * b.shape[1]}
    return sum(counts[code](a, b) for code, _, a, b in s.stages if code in counts)


def expanded(s: Schedule, given: Sequence[Expr]) -> tuple[list[Expr], bool]:
    """Return the results of a step of finite degree, and whether clamps were left out of them."""
    ring, variables = sympy.sring(list(given), domain=sympy.RR)
    limits = [UNREACHED]

    def apply(code: int, a: Expr, b: Expr) -> Expr:
        if isinstance(a, float) and isinstance(b, float):
            return float(_named(code, a, b, lambda value: value))
        if code in CLAMPS:
            limits.append(abs(b))
            return a
        return ARITHMETIC[code](a, b)

    results = _evaluate(s, variables, apply)
    return [ring(result).as_expr() for result in results], min(limits) < UNREACHED


def named_steps(s: Schedule, given: Sequence[Expr]) -> tuple[list[Expr], dict[Expr, Expr]]:
    """Return the results, and the definitions of the names in them, in order."""
    names: dict[Expr, Expr] = {}

    def name(value: Expr) -> Expr:
        return (
            value if value.is_Atom else names.setdefault(value, sympy.Symbol(f"a{len(names) + 1}"))
        )

    results = _evaluate(s, given, lambda code, a, b: _named(code, a, b, name))
    return results, {symbol: value for value, symbol in names.items()}


def _named(code: int, a: Expr, b: Expr, name: Callable[[Expr], Expr]) -> Expr:
    """Apply an operation, naming whatever would otherwise be repeated or nested."""
    a, b = sympy.sympify(a), sympy.sympify(b)
    if code == op.SQRT:
        return name(sympy.sqrt(a))
    if code in CLAMPS and b.is_Number:
        bounded = a if abs(b) >= UNREACHED else CLAMPS[code](a, b, evaluate=False)
        return bounded if code == op.MAXIMUM or bounded is a else name(bounded)
    if code in CLAMPS:
        return name(CLAMPS[code](name(a), name(b), evaluate=False))
    if code in (op.MULTIPLY, op.DIVIDE) and not (a.is_Number or b.is_Number):
        a, b = (name(x) if x.is_Add else x for x in (a, b))
    return ARITHMETIC[code](a, b)


def _evaluate(s: Schedule, given: Sequence[Expr], apply: Callable[..., Expr]) -> list[Expr]:
    values, each = np.empty(s.size, object), np.frompyfunc(apply, 3, 1)
    for address, value in enumerate([*s.constants.tolist(), *given]):
        values[address] = value
    for code, out, a, b in s.stages:
        if code == op.MATMUL:
            values[out] = each(op.MULTIPLY, values[a][:, :, None], values[b]).sum(axis=1)
        else:
            values[out] = each(code, values[a], values[b])
    return list(values[s.results])
