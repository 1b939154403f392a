"""Run a schedule on symbols: to one expanded polynomial, or to named steps."""

import operator
from collections.abc import Callable, Iterable, Sequence
from math import comb, prod

import numpy as np
import sympy
from sympy import Expr

from polytangle.export.schedule import Schedule

UNREACHED = 1e40  # a clamp this far out only guards against overflow
ARITHMETIC: dict[np.ufunc, Callable[[Expr, Expr], Expr]] = {
    np.multiply: operator.mul,
    np.add: operator.add,
    np.subtract: operator.sub,
    np.divide: operator.truediv,
    np.positive: lambda a, b: a,
}
CLAMPS: dict[np.ufunc, Callable[..., Expr]] = {np.fmin: sympy.Min, np.fmax: sympy.Max}


def extent(s: Schedule) -> tuple[float, float]:
    """The degree and the most terms while no clamp acts: infinite if the step is no polynomial."""
    read = (x.ravel() for stage in s.stages for x in (stage.a, stage.b))
    n = int(np.isin(s.given, np.concatenate([s.results, *read])).sum())
    degrees = np.where(np.arange(s.size) < len(s.constants), 0.0, 1.0)
    for op, out, *operands in s.stages:
        a, b = (degrees[x] for x in operands)
        if op is np.matmul:
            degrees[out] = (a[:, :, None] + b).max(axis=1)
        elif op is np.arctan2:
            degrees[out] = np.inf
        elif op is np.divide or op not in ARITHMETIC:
            degrees[out] = np.where(b > 0, np.inf, a)
        else:
            degrees[out] = a + b if op is np.multiply else np.maximum(a, b)
    degree = degrees[s.results].max()
    return degree, comb(n + int(degree), n) if degree < np.inf else np.inf


def multiplications(s: Schedule) -> int:
    products = [stage for stage in s.stages if stage.op in (np.multiply, np.matmul)]
    return sum(a.size * prod(b.shape[1:]) for _, _, a, b in products)


def expanded(s: Schedule, given: Sequence[Expr]) -> tuple[list[Expr], bool]:
    """Return the results of a step of finite degree, and whether clamps were left out of them."""
    ring, variables = sympy.sring(list(given), domain=sympy.RR)
    limits = [UNREACHED]

    def apply(op: np.ufunc, a: Expr, b: Expr) -> Expr:
        if isinstance(a, float) and isinstance(b, float):
            return float(_named(op, a, b, lambda value: value))
        if op in CLAMPS:
            limits.append(abs(b))
            return a
        return ARITHMETIC[op](a, b)

    results = _evaluate(s, variables, apply)
    return [ring(result).as_expr() for result in results], min(limits) < UNREACHED


def named_steps(
    s: Schedule, given: Sequence[Expr], taken: Iterable[Expr] = ()
) -> tuple[list[Expr], dict[Expr, Expr]]:
    """Return the results, and the definitions of the new names in them, in order."""
    names: dict[Expr, Expr] = {}
    free = sympy.numbered_symbols("a", start=1, exclude=sympy.Tuple(*given, *taken).free_symbols)

    def name(value: Expr) -> Expr:
        if not value.is_Atom and value not in names:
            names[value] = next(free)
        return names.get(value, value)

    results = _evaluate(s, given, lambda op, a, b: _named(op, a, b, name))
    return results, {symbol: value for value, symbol in names.items()}


def _named(op: np.ufunc, a: Expr, b: Expr, name: Callable[[Expr], Expr]) -> Expr:
    """Apply an operation, naming whatever would otherwise be repeated or nested."""
    a, b = sympy.sympify(a), sympy.sympify(b)
    if op is np.arctan2:
        return name(sympy.atan2(a, b))
    if op not in ARITHMETIC and op not in CLAMPS:
        return name(getattr(sympy, op.__name__)(a))
    if op in CLAMPS and b.is_Number:
        bounded = a if abs(b) >= UNREACHED else CLAMPS[op](a, b, evaluate=False)
        return bounded if op is np.fmax or bounded is a else name(bounded)
    if op in CLAMPS:
        return name(CLAMPS[op](name(a), name(b), evaluate=False))
    if op in (np.multiply, np.divide) and not (a.is_Number or b.is_Number):
        a, b = (name(x) if x.is_Add else x for x in (a, b))
    return ARITHMETIC[op](a, b)


def _evaluate(s: Schedule, given: Sequence[Expr], apply: Callable[..., Expr]) -> list[Expr]:
    values, each = np.empty(s.size, object), np.frompyfunc(apply, 3, 1)
    for address, value in enumerate([*s.constants.tolist(), *given]):
        values[address] = value
    for op, out, a, b in s.stages:
        if op is np.matmul:
            values[out] = each(np.multiply, values[a][:, :, None], values[b]).sum(axis=1)
        else:
            values[out] = each(op, values[a], values[b])
    return list(values[s.results])
